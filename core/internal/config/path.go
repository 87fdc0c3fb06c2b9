package config

import (
	"strconv"

	"github.com/google/uuid"
)

// Path stands for an element's place in its artifact, such as "the second call in the first filter
// of the sequence orders". It is the same in any file and on any line, and whatever elements of
// other names are added. It is a digest, so that its size does not grow with the depth.
type Path = uuid.UUID

// Path returns the element's path. The IDs of messages are made from it, so a change to how it is
// made gives messages that are being retried new IDs.
func (e *Element) Path() Path {
	if e.path != (Path{}) {
		return e.path
	}
	if e.parent == nil || e.parent.Name == "definitions" {
		e.path = uuid.NewSHA1(Path{}, []byte(e.Name+" "+e.ArtifactName()))
		return e.path
	}
	// All the siblings are numbered at once, or a long sequence would be counted through for each.
	parent, seen := e.parent.Path(), map[string]int{}
	for _, sibling := range e.parent.children {
		seen[sibling.Name]++
		sibling.path = uuid.NewSHA1(parent, []byte(sibling.Name+" "+strconv.Itoa(seen[sibling.Name])))
	}
	return e.path
}
