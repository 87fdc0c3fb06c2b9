package jsonpath

import (
	"errors"
	"regexp"
	"slices"

	"github.com/esb/esb/internal/jsontree"
)

// condition is a filter, or a part of one, applied to the item that @ stands for.
type condition func(r *run, item *jsontree.Value) (bool, error)

// operand is a path, a literal or, beside =~, a regular expression.
type operand struct {
	path    *Path
	literal *jsontree.Value
	pattern *regexp.Regexp
}

func (r *run) accepts(c condition, item *jsontree.Value) (bool, error) {
	ok, err := c(r, item)
	if errors.Is(err, errMismatch) {
		return false, nil
	}
	return ok && err == nil, err
}

// value returns nil for a path that finds nothing.
func (r *run) value(o operand, item *jsontree.Value, strict bool) (*jsontree.Value, error) {
	if o.path == nil {
		return o.literal, nil
	}
	if o.path.relative {
		return r.read(o.path, item, strict)
	}
	if v, ok := r.absolute[o.path]; ok {
		return v, nil
	}
	v, err := r.read(o.path, r.root, strict)
	if err != nil {
		return nil, err
	}
	if r.absolute == nil {
		r.absolute = map[*Path]*jsontree.Value{}
	}
	r.absolute[o.path] = v
	return v, nil
}

// joined gives || when decisive is true and && when it is false.
func joined(parts []condition, decisive bool) condition {
	if len(parts) == 1 {
		return parts[0]
	}
	return func(r *run, item *jsontree.Value) (bool, error) {
		for _, part := range parts {
			if ok, err := part(r, item); err != nil || ok == decisive {
				return ok, err
			}
		}
		return !decisive, nil
	}
}

func negated(c condition) condition {
	return func(r *run, item *jsontree.Value) (bool, error) {
		ok, err := c(r, item)
		return !ok, err
	}
}

func exists(o operand) condition {
	return func(r *run, item *jsontree.Value) (bool, error) {
		v, err := r.value(o, item, true)
		return v != nil, err
	}
}

func matches(o operand, pattern *regexp.Regexp) condition {
	return func(r *run, item *jsontree.Value) (bool, error) {
		v, err := r.value(o, item, false)
		if err != nil {
			return false, err
		}
		candidates := []*jsontree.Value{v}
		if is(v, jsontree.Array) {
			candidates = v.Items
		}
		for _, c := range candidates {
			text := "" // what Jayway matches for anything but a string, number or boolean
			if c != nil {
				text = c.Text
			}
			if err := r.spend(1 + len(text)/bytesPerStep); err != nil {
				return false, err
			}
			if pattern.MatchString(text) {
				return true, nil
			}
		}
		return false, nil
	}
}

func compared(left operand, op operator, right operand) condition {
	return func(r *run, item *jsontree.Value) (bool, error) {
		a, err := r.value(left, item, false)
		if err != nil {
			return false, err
		}
		b, err := r.value(right, item, false)
		if err != nil {
			return false, err
		}
		ok, err := op(r, a, b)
		if over := r.spend(1); over != nil {
			return false, over
		}
		return ok, err
	}
}

func is(v *jsontree.Value, kinds ...jsontree.Kind) bool {
	return v != nil && slices.Contains(kinds, v.Kind)
}
