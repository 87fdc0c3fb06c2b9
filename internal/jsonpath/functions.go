package jsonpath

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/esb/esb/internal/jsontree"
)

// function computes a value from the one that the path has reached.
type function func(r *run, v *jsontree.Value, args []*jsontree.Value) (*jsontree.Value, error)

var functions = map[string]function{
	"min":    aggregate(slices.Min[[]float64]),
	"max":    aggregate(slices.Max[[]float64]),
	"sum":    aggregate(sum),
	"avg":    aggregate(func(x []float64) float64 { return sum(x) / float64(len(x)) }),
	"stddev": aggregate(stddev),
	"length": length,
	"size":   length,
	"keys":   keys,
	"concat": concat,
	"append": appended,
	"first":  func(_ *run, v *jsontree.Value, _ []*jsontree.Value) (*jsontree.Value, error) { return itemAt(v, 0) },
	"last":   func(_ *run, v *jsontree.Value, _ []*jsontree.Value) (*jsontree.Value, error) { return itemAt(v, -1) },
	"index":  index,
}

func (r *run) call(s *step, v *jsontree.Value) (*jsontree.Value, error) {
	args := make([]*jsontree.Value, len(s.args))
	for i, o := range s.args {
		arg, err := r.value(o, v, false)
		if err != nil {
			return nil, err
		}
		if arg == nil {
			return nil, errNotFound
		}
		if err := r.spend(weight(arg)); err != nil {
			return nil, err
		}
		args[i] = arg
	}
	return s.function(r, v, args)
}

// inputs lists the items of v that are of the kind, then the arguments with arrays spread out.
func (r *run) inputs(v *jsontree.Value, kind jsontree.Kind, args []*jsontree.Value) ([]*jsontree.Value, error) {
	var all []*jsontree.Value
	for _, item := range v.Items {
		if err := r.spend(1 + len(item.Text)/bytesPerStep); err != nil {
			return nil, err
		}
		if item.Kind == kind {
			all = append(all, item)
		}
	}
	for _, arg := range args {
		if arg.Kind == jsontree.Array {
			all = append(all, arg.Items...)
		} else {
			all = append(all, arg)
		}
	}
	return all, nil
}

func aggregate(of func([]float64) float64) function {
	return func(r *run, v *jsontree.Value, args []*jsontree.Value) (*jsontree.Value, error) {
		inputs, err := r.inputs(v, jsontree.Number, args)
		if err != nil {
			return nil, err
		}
		var numbers []float64
		for _, in := range inputs {
			if in.Kind == jsontree.Number {
				f, _ := strconv.ParseFloat(in.Text, 64) // infinite when out of range, which double refuses
				numbers = append(numbers, f)
			}
		}
		if len(numbers) == 0 {
			return nil, errors.New("min(), max(), avg(), stddev() and sum() need an array with at least one number")
		}
		return double(of(numbers))
	}
}

func sum(numbers []float64) (total float64) {
	for _, f := range numbers {
		total += f
	}
	return total
}

// stddev uses Jayway's formula to give its digits. The conversions forbid
// fused multiply-add, which would change them on some processors.
func stddev(numbers []float64) float64 {
	var squares float64
	for _, f := range numbers {
		squares += float64(f * f)
	}
	n, total := float64(len(numbers)), sum(numbers)
	return math.Sqrt(max(0, squares/n-float64(total*total)/n/n))
}

func length(_ *run, v *jsontree.Value, args []*jsontree.Value) (*jsontree.Value, error) {
	if len(args) > 0 {
		v = args[0]
	}
	if !is(v, jsontree.Array, jsontree.Object) {
		return &jsontree.Value{}, nil
	}
	return &jsontree.Value{Kind: jsontree.Number, Text: strconv.Itoa(size(v))}, nil
}

func keys(r *run, v *jsontree.Value, _ []*jsontree.Value) (*jsontree.Value, error) {
	if v.Kind != jsontree.Object {
		return &jsontree.Value{}, nil
	}
	const nameSize = 96
	if err := r.memory.Take(nameSize * int64(len(v.Members))); err != nil {
		return nil, err
	}
	names := &jsontree.Value{Kind: jsontree.Array}
	for _, m := range v.Members {
		names.Items = append(names.Items, &jsontree.Value{Kind: jsontree.String, Text: m.Name})
	}
	return names, r.spend(weight(names))
}

func concat(r *run, v *jsontree.Value, args []*jsontree.Value) (*jsontree.Value, error) {
	inputs, err := r.inputs(v, jsontree.String, args)
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	for _, in := range inputs {
		if err := r.memory.Take(2 * in.WrittenSize()); err != nil {
			return nil, err
		}
		if is(in, jsontree.Array, jsontree.Object) {
			text.WriteString(in.String())
		} else {
			text.WriteString(in.Text)
		}
	}
	return &jsontree.Value{Kind: jsontree.String, Text: text.String()}, nil
}

func appended(r *run, v *jsontree.Value, args []*jsontree.Value) (*jsontree.Value, error) {
	if v.Kind != jsontree.Array {
		return v, nil
	}
	return &jsontree.Value{Kind: jsontree.Array, Items: slices.Concat(v.Items, args)}, r.spend(len(v.Items))
}

func index(_ *run, v *jsontree.Value, args []*jsontree.Value) (*jsontree.Value, error) {
	i, err := strconv.Atoi(args[0].Text)
	if err != nil {
		return nil, errors.New("index() needs a whole number")
	}
	return itemAt(v, i)
}

func itemAt(v *jsontree.Value, i int) (*jsontree.Value, error) {
	if v.Kind != jsontree.Array {
		return nil, errors.New("first(), last() and index() need an array")
	}
	if n := len(v.Items); i < -n || i >= n {
		return nil, fmt.Errorf("an array of %d items has no item %d", n, i)
	}
	if i < 0 {
		i += len(v.Items)
	}
	return v.Items[i], nil
}

// firstArgument stands for the matches of a deep scan, to which the next function applies.
func firstArgument(_ *run, _ *jsontree.Value, args []*jsontree.Value) (*jsontree.Value, error) {
	return args[0], nil
}
