package config

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
)

// Fingerprint says whether something has changed between two configurations: a reload keeps what has
// the same one, and replaces the rest. It may cover a secret, so it is never stored or shown.
type Fingerprint [sha256.Size]byte

// FingerprintOf returns the fingerprint of some values, which must hold no pointer.
func FingerprintOf(values ...any) Fingerprint {
	hash := sha256.New()
	write(hash, values...)
	return Fingerprint(hash.Sum(nil))
}

func write(to io.Writer, values ...any) {
	for _, value := range values {
		_, _ = fmt.Fprintf(to, "%#v;", value) // a hash does not fail
	}
}

// Fingerprint covers the element's place in its artifact, its content, the prefixes that it may use,
// and what $SYSTEM:, $FILE: and the vault gave inside it. So call it once the element has been built.
// The file and the line that it stands on do not count.
func (e *Element) Fingerprint() Fingerprint {
	hash := sha256.New()
	write(hash, e.Path(), e.Namespaces())
	e.writeContent(hash)
	return Fingerprint(hash.Sum(nil))
}

func (e *Element) writeContent(to io.Writer) {
	injected := e.file.report.injected
	write(to, e.Name, e.Space, e.namespaces, string(e.text), injected[e.Pos], e.Dependencies(), len(e.attrs), len(e.children))
	for _, a := range e.attrs {
		write(to, a.Name, a.Raw, injected[a.Pos], a.Dependencies())
	}
	for _, child := range e.children {
		child.writeContent(to)
	}
}

// DependsOn has a secret or a variable that is read at a place count in fingerprints.
func (p Pos) DependsOn(value string) {
	r := p.file.report
	if r.dependencies == nil {
		r.dependencies = map[Pos][]string{}
	}
	if !slices.Contains(r.dependencies[p], value) {
		r.dependencies[p] = append(r.dependencies[p], value)
	}
}

// Dependencies returns what [Pos.DependsOn] was given, for a fingerprint.
func (p Pos) Dependencies() []string { return p.file.report.dependencies[p] }

// noteInjected keeps a value that came from outside the file, for fingerprints.
func (r *Report) noteInjected(v Value) {
	if r.injected == nil {
		r.injected = map[Pos]string{}
	}
	r.injected[v.Pos] = v.Raw
}
