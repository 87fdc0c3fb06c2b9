package jsonpath

import (
	"errors"
	"fmt"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/jsontree"
)

const (
	freeSteps    = 4_000_000
	maxPasses    = 64
	bytesPerStep = 16

	// The bytes of memory for a match. A list of fewer than freeMatches is not charged, since a
	// filter makes and drops one for each item.
	matchSize   = 8
	placeSize   = 24
	freeMatches = 1024
)

var (
	errNotFound = errors.New("not found")
	errTooMuch  = fmt.Errorf("the path needs more than %d passes over this document; use fewer deep scans (..) or nested filters", maxPasses)

	// errMismatch is an operation on the wrong kind of value. Inside a filter it rejects the item.
	errMismatch = errors.New("wrong kind of value")
)

// run is the state of one Read or Locate.
type run struct {
	memory   *budget.Claim
	root     *jsontree.Value
	left     int
	measured bool
	absolute map[*Path]*jsontree.Value // $ paths inside filters and calls, read only once
}

func newRun(memory *budget.Claim, root *jsontree.Value) *run {
	return &run{memory: memory, root: root, left: freeSteps}
}

// spend counts work. Only a run that uses up the free steps pays to measure the document.
func (r *run) spend(steps int) error {
	r.left -= steps
	if r.left < 0 && !r.measured {
		r.measured = true
		r.left += maxPasses * weight(r.root)
	}
	if r.left < 0 {
		return errTooMuch
	}
	return nil
}

// weight is the number of steps in one pass over v.
func weight(v *jsontree.Value) int {
	n := 1 + len(v.Text)/bytesPerStep
	for _, item := range v.Items {
		n += weight(item)
	}
	for _, m := range v.Members {
		n += len(m.Name)/bytesPerStep + weight(m.Value)
	}
	return n
}

func (r *run) read(p *Path, from *jsontree.Value, strict bool) (*jsontree.Value, error) {
	w := walk{run: r, strict: strict, weigh: p.repeats}
	switch err := w.follow(p.steps, Location{Value: from}); {
	case errors.Is(err, errNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case !p.definite:
		return &jsontree.Value{Kind: jsontree.Array, Items: w.values}, nil
	case len(w.values) == 0:
		return nil, nil
	}
	return w.values[0], nil
}

// walk gathers the matches of one path.
type walk struct {
	*run
	strict   bool // any missing name is "not found", as in a test for existence
	weigh    bool // matches may overlap, so their size counts as work
	locating bool
	values   []*jsontree.Value
	places   []Location
}

func (w *walk) follow(steps []step, at Location) error {
	if err := w.spend(1); err != nil {
		return err
	}
	if len(steps) == 0 {
		return w.match(at)
	}
	s, rest, v := &steps[0], steps[1:], at.Value
	switch s.kind {
	case byName:
		return w.names(s, rest, v)
	case byIndex, bySlice:
		return w.indexes(s, rest, v)
	case byFilter:
		return w.filter(s, rest, at)
	case byScan:
		return w.scan(rest, at)
	case byFunction:
		result, err := w.call(s, v)
		if err != nil {
			return err
		}
		return w.follow(rest, Location{Value: result})
	default:
		for i := range size(v) {
			if err := w.follow(rest, child(v, i)); err != nil {
				return err
			}
		}
		return nil
	}
}

func (w *walk) match(at Location) error {
	if w.locating {
		w.places = append(w.places, at)
		return w.charge(len(w.places), placeSize)
	}
	w.values = append(w.values, at.Value)
	if err := w.charge(len(w.values), matchSize); err != nil {
		return err
	}
	if w.weigh {
		return w.spend(weight(at.Value))
	}
	return nil
}

// charge takes the memory for a list of matches that has just grown by one.
func (w *walk) charge(matches int, each int64) error {
	if matches%freeMatches != 0 {
		return nil
	}
	return w.memory.Take(2 * freeMatches * each)
}

func size(v *jsontree.Value) int { return len(v.Items) + len(v.Members) }

func child(v *jsontree.Value, i int) Location {
	if v.Kind == jsontree.Array {
		return Location{v, i, v.Items[i]}
	}
	return Location{v, i, v.Members[i].Value}
}

// find returns the index of the last member of v with the name, or -1.
func find(v *jsontree.Value, name string) int {
	i := len(v.Members) - 1
	for i >= 0 && v.Members[i].Name != name {
		i--
	}
	return i
}

func (s *step) mismatch() error {
	if s.certain {
		return errNotFound
	}
	return nil
}

func (w *walk) names(s *step, rest []step, v *jsontree.Value) error {
	if v.Kind != jsontree.Object {
		return s.mismatch()
	}
	if err := w.spend(len(s.names) * (1 + len(v.Members)/4)); err != nil {
		return err
	}
	var merged *jsontree.Value
	if len(s.names) > 1 && len(rest) == 0 && !w.locating {
		merged = &jsontree.Value{Kind: jsontree.Object}
	}
	for _, name := range s.names {
		switch i := find(v, name); {
		case i < 0:
			if w.strict || s.certain && len(s.names) == 1 {
				return errNotFound
			}
		case merged == nil:
			if err := w.follow(rest, child(v, i)); err != nil {
				return err
			}
		case find(merged, name) < 0:
			merged.Members = append(merged.Members, v.Members[i])
		}
	}
	if merged != nil {
		return w.match(Location{Value: merged})
	}
	return nil
}

func (w *walk) indexes(s *step, rest []step, v *jsontree.Value) error {
	if v.Kind != jsontree.Array {
		return s.mismatch()
	}
	n := len(v.Items)
	visit := func(i int) error {
		if i < 0 {
			i += n
		}
		if i < 0 || i >= n {
			return w.spend(1)
		}
		return w.follow(rest, child(v, i))
	}
	for _, i := range s.indexes {
		if err := visit(i); err != nil {
			return err
		}
	}
	for i, end := s.bounds(n); i < end; i++ {
		if err := visit(i); err != nil {
			return err
		}
	}
	return nil
}

// bounds returns a slice's indexes in an array of n items. With both ends
// given, Jayway counts from one to the other as written: [1:-1] is empty, and
// [-1:1] is the last item and then the first.
func (s *step) bounds(n int) (from, to int) {
	switch {
	case s.from != nil && s.to != nil:
		return max(*s.from, -n), min(*s.to, n)
	case s.from != nil && *s.from < 0:
		return max(*s.from, -n), 0
	case s.from != nil:
		return *s.from, n
	case s.to != nil && *s.to < 0:
		return 0, n + *s.to
	case s.to != nil:
		return 0, min(*s.to, n)
	}
	return 0, 0
}

func (w *walk) filter(s *step, rest []step, at Location) error {
	try := func(at Location) error {
		if ok, err := w.accepts(s.filter, at.Value); !ok {
			return err
		}
		return w.follow(rest, at)
	}
	switch v := at.Value; {
	case v.Kind == jsontree.Object:
		return try(at)
	case v.Kind == jsontree.Array:
		for i := range v.Items {
			if err := try(child(v, i)); err != nil {
				return err
			}
		}
	case s.certain:
		return fmt.Errorf("%w: a filter needs an array or an object", errMismatch)
	}
	return nil
}

// scan follows steps from every array and object at or below at.
func (w *walk) scan(steps []step, at Location) error {
	v := at.Value
	if v.Kind != jsontree.Array && v.Kind != jsontree.Object {
		return nil
	}
	if err := w.spend(1 + size(v)); err != nil {
		return err
	}
	fits, err := w.fits(steps, v)
	if fits {
		err = w.follow(steps, at)
	}
	for i := 0; err == nil && i < size(v); i++ {
		err = w.scan(steps, child(v, i))
	}
	return err
}

// fits reports whether a deep scan stops at v to follow steps.
func (w *walk) fits(steps []step, v *jsontree.Value) (bool, error) {
	s := &steps[0]
	if s.kind == byFilter && v.Kind == jsontree.Array {
		// The scan comes to each object by itself. Jayway filters an array's
		// items as well only when the array as a whole passes.
		return w.accepts(s.filter, v)
	}
	if len(s.names) == 1 || len(steps) == 1 {
		for _, name := range s.names {
			if err := w.spend(1 + len(v.Members)/4); err != nil || find(v, name) < 0 {
				return false, err
			}
		}
	}
	return true, nil
}
