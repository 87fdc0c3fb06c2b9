package config

import "strconv"

// Place is [Element.Path] for people, as in "proxy:Orders/target/inSequence/call[2]/endpoint". The
// first element of a name has no number, so that it keeps its place when a second is added after it.
func (e *Element) Place() string {
	if e.IsArtifact() {
		return e.Name + ":" + e.ArtifactName()
	}
	place := e.parent.Place() + "/" + e.Name
	number := 0
	for _, sibling := range e.parent.children {
		if sibling.Name == e.Name {
			number++
		}
		if sibling == e && number > 1 {
			return place + "[" + strconv.Itoa(number) + "]"
		}
	}
	return place
}

// IsArtifact reports whether the element is part of no other artifact.
func (e *Element) IsArtifact() bool { return e.parent == nil || e.parent.Name == "definitions" }
