package store_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/logging"
	"github.com/esb/esb/sdk"
)

var keyless = []string{`{}`, `{"id":null}`, `{"id":""}`, `{"id":" "}`, `{"id":[]}`, `{"id":[null]}`, `{"id":{}}`}

func TestAMissingEmptyOrNullKeyIsNoKey(t *testing.T) {
	for _, key := range []string{byID, "idempotency.key=json-eval($..id)", byHeader, "idempotency.key=$ctx:unset", "idempotency.key=get-property('unset')", "idempotency.key=//none"} {
		t.Run(key, func(t *testing.T) {
			r := newRig(t, key)
			twice := slices.Repeat(keyless, 2)
			for _, body := range twice {
				r.post("", body)
			}
			r.holds("orders", twice...)
		})
	}
}

func TestANullThatHasBecomeTextIsNoKey(t *testing.T) {
	r := newRig(t, byHeader)
	for _, key := range []string{"null", "null", "[]", "[]"} {
		r.post(key, itemA)
	}
	r.holds("orders", itemA, itemA, itemA, itemA)
}

func TestZeroFalseAndStructuresWithContentAreKeys(t *testing.T) {
	r := newRig(t, byID)
	bodies := []string{`{"id":0}`, `{"id":false}`, `{"id":[null,1]}`, `{"id":{"n":1}}`, `{"id":"[a"}`}
	for _, body := range slices.Repeat(bodies, 2) {
		r.post("", body)
	}
	r.holds("orders", bodies...)
}

func TestNullIsNoValueForOtherKeysEither(t *testing.T) {
	r := newRig(t, "key=json-eval($.id)")
	var values []string
	r.intercept = func(_ string, record *sdk.Record, write func() error) error {
		values = append(values, record.Properties[0].Value)
		return write()
	}
	ordering := store.OrderingKey(r.enter, r.Get("orders").Expressions["key"])
	for _, body := range append(slices.Clone(keyless), itemA) {
		r.post("", body)
		key, err := ordering(nil, r.request("", body).record(body))
		check(t, err)
		values = append(values, key)
	}
	want := append(make([]string, 2*len(keyless)), "a", "a")
	if !slices.Equal(values, want) {
		t.Errorf("the keys are %q", values)
	}
}

func TestAKeyThatCannotBeEvaluatedIsLoggedWithALimitAndIsNoKey(t *testing.T) {
	for _, parameter := range []string{"idempotency.key", "key"} {
		t.Run(parameter, func(t *testing.T) {
			r := newRig(t, parameter+"=json-eval($.id)")
			var bodies []string
			for i := range 3 * logging.Burst {
				bodies = append(bodies, fmt.Sprint(`{"id":"a",`, i%2))
				r.post("", bodies[i])
			}
			r.holds("orders", bodies...)
			r.wantLines("parameter="+parameter+" ", logging.Burst)
		})
	}
}

func TestAPanicInAKeyExpressionIsNoKey(t *testing.T) {
	r := newRig(t, byID)
	r.env = nil // every evaluation now panics
	r.post("", itemA)
	r.post("", itemA)
	r.holds("orders", itemA, itemA)
	r.wantLines("recovered from a panic", 2)
}

func TestAnEmptyElementIsNoKey(t *testing.T) {
	r := newRig(t, "idempotency.key=//id")
	twice := slices.Repeat(keyless, 2)
	for _, body := range twice {
		r.post("", body)
	}
	r.holds("orders", twice...)
}

func TestMarkupIsAKeyOnlyIfItHasContent(t *testing.T) {
	r := newRig(t, byHeader)
	for key, stored := range map[string]int64{
		`<id xmlns="urn:a"> </id>`: 2, `<id xmlns:i="urn:i" i:nil="true"/>`: 2, `<id><a/><b/></id>`: 2,
		`<id value="7"/>`: 1, `<id><a/><b>7</b></id>`: 1, `<7@shop>`: 1,
	} {
		before := r.Accepted("orders")
		r.post(key, itemA)
		r.post(key, itemA)
		if got := r.Accepted("orders") - before; got != stored {
			t.Errorf("of two requests with the key %s, %d are stored, want %d", key, got, stored)
		}
	}
}
