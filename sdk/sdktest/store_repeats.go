package sdktest

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/esb/esb/sdk"
)

func aRepeatIsNotStoredAndGetsTheFirstNote(r *rig) {
	if !slices.ContainsFunc(r.plugin.Params, func(p sdk.Param) bool { return p.Name == sdk.ParamIdempotencyKey }) {
		r.Skipf("the store does not declare the parameter %q", sdk.ParamIdempotencyKey)
	}
	config := r.config(newName())
	config.Params[sdk.ParamIdempotencyKey] = "$trp:Idempotency-Key"
	m := r.modelOf(config)

	// A note is any bytes, and this one has the greatest length.
	note := bytes.Repeat([]byte{0, 0xff}, sdk.MaxIdempotencyNote/2)
	write := func(records ...*sdk.Record) (results []error) {
		r.must("Append", func(ctx context.Context) error {
			results = m.store.Append(ctx, records)
			if len(results) != len(records) {
				return brokenf("%d results for %d records", len(results), len(records))
			}
			return nil
		})
		return results
	}
	repeat := plainRecord("repeat").WithIdempotency("a", []byte("a later note"))
	wantRepeat := func(when string, result error) {
		got, isRepeat := errors.AsType[*sdk.RepeatError](result)
		switch {
		case isRepeat && !bytes.Equal(got.Note, note):
			r.Fatalf("%s, a repeat got the note %q; want the first record's, %q", when, got.Note, note)
		case !isRepeat && result != nil:
			r.Fatalf("%s, a repeat got %v; want an sdk.RepeatError", when, result)
		}
	}

	results := write(
		plainRecord("first").WithIdempotency("a", note),
		plainRecord("other").WithIdempotency("b", nil),
		plainRecord("no key").WithIdempotency("", nil),
		plainRecord("no key either").WithIdempotency("", nil),
		repeat,
	)
	err := errors.Join(results[:4]...)
	if err != nil {
		r.Fatalf("Append: %v", err)
	}
	wantRepeat("in the first record's batch", results[4])
	wantRepeat("in a later batch", write(repeat)[0])
	if r.has(sdk.Durable) {
		m.reopen()
		wantRepeat("after a reopen", write(repeat)[0])
	}

	// A repeat that was stored would come before this record.
	err = write(plainRecord("last"))[0]
	if err != nil {
		r.Fatalf("Append: %v", err)
	}
	consumer := m.consume()
	var got []string
	for !slices.Contains(got, "last") {
		r.must("Receive", func(ctx context.Context) error {
			leases, err := receive(ctx, consumer, 10)
			for _, lease := range leases {
				got = append(got, lease.Record.ID)
			}
			return err
		})
	}
	want := []string{"first", "other", "no key", "no key either", "last"}
	if !slices.Equal(got, want) {
		r.Fatalf("the store holds %q; want %q", got, want)
	}
}
