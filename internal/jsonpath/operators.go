package jsonpath

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/esb/esb/internal/jsontree"
)

// operator compares two values, either of which is nil if its path found
// nothing. Once the run has no steps left its answer is discarded.
type operator func(r *run, a, b *jsontree.Value) (bool, error)

var operators = map[string]operator{
	"==":       looselyEqual,
	"!=":       not(looselyEqual),
	"===":      strictlyEqual,
	"!==":      not(strictlyEqual),
	"<":        ordered(-1, -1),
	"<=":       ordered(-1, 0),
	">":        ordered(1, 1),
	">=":       ordered(1, 0),
	"in":       in,
	"nin":      not(in),
	"subsetof": lists(func(r *run, a, b *jsontree.Value) bool { return !r.some(a, b, false) }),
	"all":      lists(func(r *run, a, b *jsontree.Value) bool { return !r.some(b, a, false) }),
	"anyof":    lists(func(r *run, a, b *jsontree.Value) bool { return r.some(a, b, true) }),
	"noneof":   lists(func(r *run, a, b *jsontree.Value) bool { return !r.some(a, b, true) }),
	"contains": contains,
	"size":     hasSize,
	"empty":    isEmpty,
}

func not(op operator) operator {
	return func(r *run, a, b *jsontree.Value) (bool, error) {
		ok, err := op(r, a, b)
		return !ok, err
	}
}

func looselyEqual(r *run, a, b *jsontree.Value) (bool, error)  { return r.equal(a, b), nil }
func strictlyEqual(r *run, a, b *jsontree.Value) (bool, error) { return r.same(a, b), nil }

// affords pays for reading the text of a and b.
func (r *run) affords(a, b *jsontree.Value) bool {
	return a != nil && b != nil && r.spend(1+(len(a.Text)+len(b.Text))/bytesPerStep) == nil
}

// equal lets a number equal a string; the left side decides how they are compared.
func (r *run) equal(a, b *jsontree.Value) bool {
	switch {
	case is(a, jsontree.Number) && is(b, jsontree.String):
		return r.affords(a, b) && numeral.MatchString(b.Text) && compareNumbers(a.Text, b.Text) == 0
	case is(a, jsontree.String) && is(b, jsontree.Number):
		return r.affords(a, b) && a.Text == b.Text
	}
	return r.same(a, b)
}

func (r *run) same(a, b *jsontree.Value) bool {
	if !r.affords(a, b) || a.Kind != b.Kind || size(a) != size(b) {
		return false
	}
	switch a.Kind {
	case jsontree.Number:
		return compareNumbers(a.Text, b.Text) == 0
	case jsontree.Array:
		return slices.EqualFunc(a.Items, b.Items, r.same)
	case jsontree.Object:
		if r.spend(2*size(a)) != nil {
			return false
		}
		x, y := byKey(a), byKey(b)
		for name, v := range x {
			if !r.same(v, y[name]) {
				return false
			}
		}
		return len(x) == len(y)
	default:
		return a.Text == b.Text
	}
}

func byKey(v *jsontree.Value) map[string]*jsontree.Value {
	members := make(map[string]*jsontree.Value, len(v.Members))
	for _, m := range v.Members {
		members[m.Name] = m.Value
	}
	return members
}

// ordered accepts two numbers or two strings whose order is either of those given.
func ordered(either, or int) operator {
	return func(r *run, a, b *jsontree.Value) (bool, error) {
		if !is(a, jsontree.Number, jsontree.String) || !is(b, a.Kind) || !r.affords(a, b) {
			return false, nil
		}
		order := strings.Compare(a.Text, b.Text)
		if a.Kind == jsontree.Number {
			order = compareNumbers(a.Text, b.Text)
		}
		return order == either || order == or, nil
	}
}

func (r *run) holds(list, v *jsontree.Value) bool {
	for i := 0; v != nil && i < len(list.Items) && r.left >= 0; i++ {
		if r.equal(v, list.Items[i]) {
			return true
		}
	}
	return false
}

// some reports whether an item of a is (or, if held is false, is not) in b.
func (r *run) some(a, b *jsontree.Value, held bool) bool {
	return r.spend(len(a.Items)) == nil &&
		slices.ContainsFunc(a.Items, func(v *jsontree.Value) bool { return r.holds(b, v) == held })
}

func in(r *run, a, b *jsontree.Value) (bool, error) {
	if !is(b, jsontree.Array, jsontree.Object) {
		return false, errMismatch
	}
	return r.holds(b, a), nil
}

func lists(test func(r *run, a, b *jsontree.Value) bool) operator {
	return func(r *run, a, b *jsontree.Value) (bool, error) {
		if !is(a, jsontree.Array, jsontree.Object) || !is(b, jsontree.Array, jsontree.Object) {
			return false, errMismatch
		}
		return a.Kind == jsontree.Array && b.Kind == jsontree.Array && test(r, a, b), nil
	}
}

func contains(r *run, a, b *jsontree.Value) (bool, error) {
	if is(a, jsontree.String) && is(b, jsontree.String) {
		return r.affords(a, b) && strings.Contains(a.Text, b.Text), nil
	}
	return is(a, jsontree.Array) && r.holds(a, b), nil
}

func hasSize(r *run, a, b *jsontree.Value) (bool, error) {
	if !is(a, jsontree.String, jsontree.Array) || !is(b, jsontree.Number) || !r.affords(a, b) {
		return false, nil
	}
	n := len(a.Items)
	for _, c := range a.Text {
		n += utf16.RuneLen(c) // as Java counts
	}
	return compareNumbers(strconv.Itoa(n), b.Text) == 0, nil
}

func isEmpty(_ *run, a, b *jsontree.Value) (bool, error) {
	if !is(a, jsontree.String, jsontree.Array, jsontree.Object) {
		return false, nil
	}
	if !is(b, jsontree.Bool) {
		return false, errMismatch
	}
	return (size(a)+len(a.Text) == 0) == (b.Text == "true"), nil
}
