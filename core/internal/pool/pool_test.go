package pool_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/pool"
)

// value writes its life into a shared list.
type value struct {
	name    string
	life    *[]string
	refusal error
}

func (v *value) Open(context.Context, pool.Env) error {
	*v.life = append(*v.life, "open "+v.name)
	return v.refusal
}

func (v *value) Close() error {
	*v.life = append(*v.life, "close "+v.name)
	return nil
}

func get(h *pool.Holder, name string, life *[]string) *value {
	v, _ := pool.Get(h, config.FingerprintOf(name), func() (*value, error) {
		*life = append(*life, "make "+name)
		return &value{name: name, life: life}, nil
	})
	return v
}

func TestAValueIsMadeAndOpenedOnceAndClosedByItsLastHolder(t *testing.T) {
	var p pool.Pool
	var life []string
	old, refused, next := p.NewHolder(), p.NewHolder(), p.NewHolder()
	kept := get(old, "kept", &life)
	get(old, "kept", &life)
	get(old, "gone", &life)
	errs := []error{old.Open(t.Context(), pool.Env{})}

	get(refused, "kept", &life)
	get(refused, "bad", &life).refusal = errors.New("no")
	if refused.Open(t.Context(), pool.Env{}) == nil {
		t.Error("a value's refusal was lost")
	}
	errs = append(errs, refused.Release())

	if get(next, "kept", &life) != kept {
		t.Error("the value was not shared")
	}
	errs = append(errs, next.Open(t.Context(), pool.Env{}), old.Release())
	life = append(life, "the old has retired")
	errs = append(errs, next.Release(), next.Release())

	want := []string{
		"make kept", "make gone", "open kept", "open gone", "make bad", "open bad", "close bad", "close gone", "the old has retired", "close kept",
	}
	if err := errors.Join(errs...); err != nil || !slices.Equal(life, want) {
		t.Errorf("got %q, %v", life, err)
	}
}

func TestAFailureIsNotKeptAndTypesDoNotMix(t *testing.T) {
	h := new(pool.Pool).NewHolder()
	same := config.FingerprintOf("same")
	_, err := pool.Get(h, same, func() (int, error) { return 0, errors.New("no") })
	number, _ := pool.Get(h, same, func() (int, error) { return 7, nil })
	text, _ := pool.Get(h, same, func() (string, error) { return "seven", nil })
	if err == nil || number != 7 || text != "seven" {
		t.Errorf("got %v, %d and %q", err, number, text)
	}
}
