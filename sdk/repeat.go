package sdk

import "slices"

// A store keeps repeats out if it declares the parameter ParamIdempotencyKey, of type [Expression].
// It only remembers keys. esb makes them, and decides what becomes of a repeat.
const (
	// ParamIdempotencyKey is also the property of [ParamScope] that holds a record's key.
	ParamIdempotencyKey = "idempotency.key"
	// ParamIdempotencyWindow is how long a key is remembered. A store may declare it, as a [Duration].
	ParamIdempotencyWindow = "idempotency.window"

	// MaxIdempotencyNote is the most bytes in a note.
	MaxIdempotencyNote = 112

	noteProperty = "idempotency.note"
)

// RepeatError is the result of [Store].Append for a record whose key the store remembers. The record
// was not stored, and the one that first had the key is durable. It keeps its identity across the
// process boundary.
//
// A store may answer nil instead. esb then takes the record for stored, so it cannot compare its
// body, count it as a repeat, or give the caller the first message's ID.
type RepeatError struct {
	// Note is the one that came with the key's first record.
	Note []byte
}

func (*RepeatError) Error() string { return "an earlier message had the same idempotency key" }

// WithIdempotency returns a copy of the record that carries a key and a note, as esb hands it to a store.
func (r *Record) WithIdempotency(key string, note []byte) *Record {
	keyed := *r
	keyed.Properties = slices.Concat(r.Properties, []Property{
		{Scope: ParamScope, Name: ParamIdempotencyKey, Value: key},
		{Scope: ParamScope, Name: noteProperty, Value: string(note)},
	})
	return &keyed
}

// CutIdempotency returns the record as a store should keep it, and the key and the note that it
// carried. A record with an empty key is never a repeat. For any other, commit the key and the note
// together with the record, or else answer with a [RepeatError]. Do not look into the note.
func (r *Record) CutIdempotency() (rest *Record, key string, note []byte) {
	if !slices.ContainsFunc(r.Properties, isIdempotency) {
		return r, "", nil
	}
	plain := *r
	plain.Properties = nil
	for _, p := range r.Properties {
		switch {
		case !isIdempotency(p):
			plain.Properties = append(plain.Properties, p)
		case p.Name == noteProperty:
			note = []byte(p.Value)
		default:
			key = p.Value
		}
	}
	return &plain, key, note
}

func isIdempotency(p Property) bool {
	return p.Scope == ParamScope && (p.Name == ParamIdempotencyKey || p.Name == noteProperty)
}
