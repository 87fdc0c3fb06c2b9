package sdktest_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

func mediatorOf(f func(sdk.Message) error) sdk.Plugin {
	return sdk.Plugin{
		Description: sdk.Description{Name: "test", Kind: sdk.KindMediator, Params: []sdk.Param{{Name: "n", Type: sdk.Int}}},
		Check: func(p sdk.Params) []sdk.Finding {
			if p.Int("n") < 0 {
				return []sdk.Finding{{Code: sdk.Invalid, Message: "n is negative"}}
			}
			return []sdk.Finding{{Code: sdk.Risk, Message: "only a warning"}}
		},
		NewMediator: func(sdk.Params) (sdk.Mediator, error) {
			return sdk.MediatorFunc(func(_ context.Context, m sdk.Message) error { return f(m) }), nil
		},
	}
}

func order() sdk.Record {
	return sdk.Record{
		Method:     "POST",
		Headers:    []sdk.Header{{Name: "Old", Value: "1"}, {Name: "Content-Type", Value: "application/json; charset=ISO-8859-1"}},
		Properties: []sdk.Property{{Name: "old", Value: "1"}, {Name: "kept", Value: "2"}},
		Body:       []byte("{\"a\":\"\xe9\"}"),
	}
}

func change(m sdk.Message) error {
	before, err := m.JSONPath("$.a")
	m.SetBody([]byte(`{"a":"ü"}`), "")
	after, errAfter := m.JSONPath("$.a")
	m.RemoveHeader("old")
	m.SetHeader("New", before+"\n"+after)
	m.RemoveProperty("old")
	m.SetProperty("new", "3")
	m.SetAxis2Property("HTTP_METHOD", "PUT")
	m.SetAxis2Property("messageType", "application/json")
	m.Respond(201)
	return errors.Join(err, errAfter)
}

func TestAMediatorSeesItsChangesAndLeavesTheGivenRecordAlone(t *testing.T) {
	given := order()
	got, err := sdktest.Mediate(mediatorOf(change), nil, given)
	want := sdktest.Result{Stopped: true, Status: 201, Record: sdk.Record{
		Method:     "PUT",
		Headers:    []sdk.Header{{Name: "Content-Type", Value: "application/json; charset=UTF-8"}, {Name: "New", Value: "é ü"}},
		Properties: []sdk.Property{{Name: "kept", Value: "2"}, {Name: "new", Value: "3"}, {Scope: "axis2", Name: "messageType", Value: "application/json"}},
		Body:       []byte(`{"a":"ü"}`),
	}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
	if !reflect.DeepEqual(given, order()) {
		t.Errorf("the given record became %+v", given)
	}
}

func TestStopIsNoResponse(t *testing.T) {
	got, err := sdktest.Mediate(mediatorOf(func(m sdk.Message) error { m.Stop(); return nil }), nil, order())
	if err != nil || !got.Stopped || got.Status != 0 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAFailedMediationChangesNothing(t *testing.T) {
	for want, c := range map[string]struct {
		n    string
		then func(sdk.Message) error
	}{
		"out of tea":     {then: func(sdk.Message) error { return errors.New("out of tea") }},
		`"two words"`:    {then: func(m sdk.Message) error { m.SetHeader("two words", "x"); return nil }},
		"42":             {then: func(m sdk.Message) error { m.Respond(42); return nil }},
		"a whole number": {n: "many"},
		"n is negative":  {n: "-1"},
	} {
		plugin := mediatorOf(func(m sdk.Message) error { return errors.Join(change(m), c.then(m)) })
		got, err := sdktest.Mediate(plugin, map[string]string{"n": c.n}, order())
		if err == nil || !strings.Contains(err.Error(), want) || !reflect.DeepEqual(got, sdktest.Result{Record: order()}) {
			t.Errorf("want an error with %s and no change, got %+v, %v", want, got, err)
		}
	}
}
