package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// Artifacts returns the artifacts in the files' root elements.
func Artifacts(roots []*Element) []*Element {
	var all []*Element
	for _, root := range roots {
		switch {
		case !root.IsSynapse():
			root.Invalid("<%s> is in the namespace %q; use %s, or none", root.Name, root.Space, Namespace)
			root.Skip()
		case root.Name == "definitions":
			all = append(all, root.Rest()...)
		default:
			all = append(all, root)
		}
	}
	return all
}

// ArtifactName is what an artifact is called. It is empty for one that has no name.
func (e *Element) ArtifactName() string {
	value := func(name string) string {
		if i := slices.IndexFunc(e.attrs, func(a Value) bool { return a.Name == name }); i >= 0 {
			return e.attrs[i].Trimmed()
		}
		return ""
	}
	switch keys := e.RegistryKeys(); {
	case keys != nil:
		return keys[0]
	case e.Name == "localEntry":
		return value("key")
	case e.Name == "api" && value("name") != "" && value("version") != "":
		return value("name") + ":v" + value("version") // as in WSO2
	}
	return value("name")
}

// Has reports whether the element has a child, and does not count as asking for that.
func (e *Element) Has(name string) bool {
	return slices.ContainsFunc(e.children, func(c *Element) bool { return c.Name == name && c.IsSynapse() })
}

// Mentions reports whether any attribute or text in the element is one of the names.
func (e *Element) Mentions(names []string) bool {
	return slices.Contains(names, strings.TrimSpace(string(e.text))) ||
		slices.ContainsFunc(e.attrs, func(a Value) bool { return slices.Contains(names, a.Trimmed()) }) ||
		slices.ContainsFunc(e.children, func(c *Element) bool { return c.Mentions(names) })
}

// Holds reports whether a finding's place lies in the element.
func (e *Element) Holds(line, column int) bool {
	compare := func(p Pos) int {
		l, c := p.lineAndColumn()
		return cmp.Or(line-l, column-c)
	}
	return compare(e.Pos) >= 0 && compare(Pos{e.file, e.contentStart + len(e.inner)}) < 0
}

// Digest changes whenever the element's source does.
func (e *Element) Digest() string {
	return fmt.Sprintf("%x", sha256.Sum256(e.file.text[e.offset:e.contentStart+len(e.inner)]))
}

// Snapshot is files as they were read, so that a deployment does not also take up what has been
// edited since.
type Snapshot []File

// SnapshotOf keeps the files of some root elements.
func SnapshotOf(roots []*Element) Snapshot {
	s := make(Snapshot, len(roots))
	for i, root := range roots {
		s[i] = *root.file
		s[i].report = nil
	}
	return s
}

// Restore returns the root elements of a snapshot, as [Report.Read] did.
func (r *Report) Restore(s Snapshot) []*Element {
	var roots []*Element
	for _, f := range s {
		f.report = r
		roots = append(roots, f.parse())
	}
	r.roots = append(r.roots, roots...)
	return roots
}

// HasAttrWithin reports whether the element or any inside it has one of some attributes, and does not count as asking for that.
func (e *Element) HasAttrWithin(names ...string) bool {
	return slices.ContainsFunc(e.attrs, func(a Value) bool { return slices.Contains(names, a.Name) }) ||
		slices.ContainsFunc(e.children, func(c *Element) bool { return c.HasAttrWithin(names...) })
}
