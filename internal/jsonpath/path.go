// Package jsonpath evaluates JSONPath in Jayway's dialect, the one that
// Synapse's json-eval speaks. A path is compiled once, never changes, and is
// safe for concurrent use. Results keep key order and the digits of numbers.
//
// Time grows linearly with the document: a path that needs more than 64 passes
// over it, beyond a first four million steps, ends in an error.
//
// Where a name is repeated in an object, the name selects the last value, and
// a wildcard or deep scan visits them all. The deliberate differences from
// Jayway are listed, with their reasons, in testdata/differences.txt.
package jsonpath

import (
	"errors"
	"fmt"
	"slices"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/jsontree"
)

// The limits of a path's text.
const (
	MaxLength  = 64 << 10 // bytes
	MaxNesting = 64       // filters, parentheses, negations and calls inside one another
)

// SyntaxError says what is wrong with a path.
type SyntaxError struct {
	Offset  int // in bytes, from 0
	Message string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("%s (at offset %d)", e.Message, e.Offset) }

// Path is a compiled JSONPath.
type Path struct {
	steps    []step
	relative bool // starts with @
	definite bool // gives one value rather than an array of matches
	repeats  bool // can match a part of the document more than once
}

type stepKind uint8

const (
	byName stepKind = iota
	byIndex
	bySlice
	byWildcard
	byFilter
	byScan // always followed by the step that it tries everywhere
	byFunction
)

type step struct {
	kind     stepKind
	names    []string
	indexes  []int
	from, to *int // nil where a slice is open
	filter   condition
	function function
	args     []operand

	// certain means that the steps before lead to one value, so that a
	// mismatch here is "not found" instead of one match fewer.
	certain bool
}

func newPath(steps []step, relative bool) *Path {
	p := &Path{steps: steps, relative: relative, definite: true}
	for i := range steps {
		s := &steps[i]
		s.certain = p.definite
		// Several names at the end of a path give one object with those members.
		one := s.kind == byFunction || len(s.indexes) == 1 || len(s.names) == 1 || s.kind == byName && i == len(steps)-1
		p.definite = p.definite && one
		p.repeats = p.repeats || s.kind == byScan || s.kind == bySlice || len(s.indexes) > 1 || len(s.names) > 1
	}
	return p
}

func (p *Path) hasFunction() bool {
	return slices.ContainsFunc(p.steps, func(s step) bool { return s.kind == byFunction })
}

// Names returns the steps of a path such as $.order.id, in which each is one name. For any other it returns nil.
func (p *Path) Names() []string {
	var names []string
	for _, s := range p.steps {
		if s.kind != byName || len(s.names) != 1 {
			return nil
		}
		names = append(names, s.names[0])
	}
	return names
}

// Read returns what the path selects: nil if that is not there, and an array
// of the matches if the path can match more than once. It never changes root,
// but the result shares values with root and p: copy it before editing it.
// Long lists of matches are charged to memory, which may be nil.
func (p *Path) Read(memory *budget.Claim, root *jsontree.Value) (*jsontree.Value, error) {
	return newRun(memory, root).read(p, root, false)
}

// Location is a place in a document.
type Location struct {
	Parent *jsontree.Value // nil for the root
	Index  int             // into Parent.Items or Parent.Members
	Value  *jsontree.Value
}

// Locate returns the places that the path matches, each once, in the order in
// which Read finds them. That need not be the document's order.
func (p *Path) Locate(memory *budget.Claim, root *jsontree.Value) ([]Location, error) {
	if p.hasFunction() {
		return nil, errors.New("a path with a function gives a computed value, not a place in the document")
	}
	w := walk{run: newRun(memory, root), locating: true}
	if err := w.follow(p.steps, Location{Value: root}); err != nil {
		if errors.Is(err, errNotFound) {
			return nil, nil
		}
		return nil, err
	}
	if !p.repeats {
		return w.places, nil
	}
	if err := memory.Take(2 * placeSize * int64(len(w.places))); err != nil {
		return nil, err
	}
	seen := make(map[Location]bool, len(w.places))
	return slices.DeleteFunc(w.places, func(at Location) bool {
		again := seen[at]
		seen[at] = true
		return again
	}), nil
}
