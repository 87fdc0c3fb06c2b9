package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

func TestDamageIsFoundAndTheRestIsSalvaged(t *testing.T) {
	need.Slow(t, "is a long crash run")
	t.Parallel()
	report, err := crash(t, "-seed=9", "-trials=30")
	if err != nil || !strings.Contains(report, " 30 trials, ") || strings.Contains(report, " 0 refused") {
		t.Errorf("%v\n%s", err, report)
	}
}

func TestABuildThatOverlooksDamageIsCaught(t *testing.T) {
	program := mutant(t, "cmd/esb", build.Edit{File: "stores/badger/values.go", Old: "if !intact {", New: "if !intact && false {"})
	report, err := crash(t, "-esb", program, "-dir", t.TempDir(), "-seed=9", "-trials=10", "-only=stores/badger/*.vlog")
	if text := fmt.Sprint(err); !strings.Contains(text, "a changed message was delivered") || !strings.Contains(text, "-seed 9") {
		t.Errorf("no changed message is reported with its seed: %v\n%s", err, report)
	}
}

func TestArrivalsAreHeldToTheSamples(t *testing.T) {
	samples := []sample{
		{Number: 0, ID: "a", State: isDelivered},
		{Number: 1, ID: "b", Size: 20, State: isQueued},
		{Number: 2, ID: "c", Size: 20, State: isQueued},
	}
	request := func(number int) harness.Request {
		m := samples[number]
		header := m.header()
		header.Set("ESB-Message-Id", m.ID)
		return harness.Request{Method: http.MethodPost, URI: "/", Header: header, Body: m.body()}
	}
	otherBody := request(1)
	otherBody.Body = strings.Replace(otherBody.Body, "pay=1", "pay=9", 1)
	otherID := request(1)
	otherID.Header.Set("ESB-Message-Id", "c")

	for _, c := range []struct {
		want     string
		requests []harness.Request
	}{
		{"<nil>", []harness.Request{request(1), request(2)}},
		{"1 missing, first [1]", []harness.Request{request(2)}},
		{"1 repeated, first [0]", []harness.Request{request(0), request(1), request(2)}},
		{"1 repeated, first [2]", []harness.Request{request(1), request(2), request(2)}},
		{"message 1 was delivered after 2", []harness.Request{request(2), request(1)}},
		{"a changed message", []harness.Request{otherBody, request(2)}},
		{"a changed message", []harness.Request{otherID, request(2)}},
	} {
		missing, repeated, err := compareArrivals(samples, c.requests, len(c.requests))
		if err == nil {
			err = recovery{missing: missing, repeated: repeated}.err()
		}
		if !strings.HasPrefix(fmt.Sprint(err), c.want) {
			t.Errorf("found %v, want %s", err, c.want)
		}
	}
}

func TestDamageTouchesOnlyTheMessagesNearIt(t *testing.T) {
	samples := []sample{{Number: 1, Size: 2000}, {Number: 2, Size: 2000}, {Number: 4, Size: 2000}, {Number: 5, Size: 2000}}
	content := []byte(samples[0].body() + samples[1].body() + samples[2].body())
	for kind, want := range map[damageKind][]int{flipped: {2}, cutShort: {2, 4}, removed: {1, 2, 4}} {
		d := damage{file: "000001.vlog", content: content, kind: kind}
		if kind != removed {
			d.offset = len(content) / 2
		}
		touched := slices.DeleteFunc(slices.Clone(samples), func(m sample) bool { return !d.touches(m) })
		if got := firstNumbers(touched); !slices.Equal(got, want) {
			t.Errorf("%v touches %v, want %v", d, got, want)
		}
	}
}

func TestSalvageMustAdmitWhatItLost(t *testing.T) {
	order := sample{Number: 1, State: isQueued}
	for _, c := range []struct {
		name     string
		store    storeReport
		found    recovery
		admitted bool
	}{
		{"an exact count", storeReport{Name: orders, Lost: 1}, recovery{missing: []sample{order}}, true},
		{"a loss in silence", storeReport{Name: orders}, recovery{missing: []sample{order}}, false},
		{"another store's loss", storeReport{Name: notes, Lost: 1}, recovery{missing: []sample{order}}, false},
		{"a loss that is none", storeReport{Name: orders, Lost: 1}, recovery{}, false},
		{"a repeat in silence", storeReport{Name: orders}, recovery{repeated: []sample{order}}, false},
		{"an uncertain count", storeReport{Name: orders, Uncertain: true}, recovery{missing: []sample{order}, repeated: []sample{order}}, true},
	} {
		err := dataReport{Stores: []storeReport{c.store}}.checkAdmits(c.found)
		if (err == nil) != c.admitted {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}

func TestAFlagOfAnotherKindOfRunIsRefused(t *testing.T) {
	for _, args := range [][]string{
		{"-cuts=1", "-store=kafka"},
		{"-cuts=1", "-faults=2"},
		{"-cuts=1", "-trials=1"},
		{"-trials=1", "-clients=2"},
		{"-old=esb"},
		{"-trials=1", "-lanes=keyed"},
		{"-plugin=esb-store-kafka"},
	} {
		if _, err := parse(args); err == nil || !strings.Contains(err.Error(), "does not go with") {
			t.Errorf("%v gives %v", args, err)
		}
	}
}
