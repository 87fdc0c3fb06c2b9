package mediator_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

// savedBody is a flow that saves an order, splits it, reads the saved order in each branch, and joins.
type savedBody struct{ name, contentType, save, read string }

const saveByEnrich = `<enrich><source type="body"/><target type="property" property="p"/></enrich>`

var savedBodies = []savedBody{
	{"JSON/property", jsonType, setP(`expression="json-eval($)"`), `json-eval($ctx:p.id)`},
	{"JSON/typed", jsonType, setP(`expression="json-eval($)" type="JSON"`), `json-eval($ctx:p..id)`},
	{"JSON/enrich", jsonType, saveByEnrich, `json-eval($ctx:p.id)`},
	{"XML/property", xmlType, setP(`expression="$body/*" type="OM"`), `$ctx:p/id`},
	{"XML/enrich", xmlType, saveByEnrich, `$ctx:p//id`},
	{"XML/as JSON", xmlType, saveByEnrich, `json-eval($ctx:p.order.id)`},
}

// start returns a function that sends one order, and checks that every branch has read its ID.
func (s savedBody) start(t testing.TB, items int) func() {
	split, order := `json-eval($.item)`, `{"item":[`+strings.Repeat(`{"n":"tea"},`, items-1)+`{"n":"tea"}],"id":"A7"}`
	if s.contentType == xmlType {
		split, order = `//item`, `<order>`+strings.Repeat("<item><n>tea</n></item>\n", items)+`<id>A7</id></order>`
	}
	// The branches pass the saved order on, which must not copy it either.
	bus := bustest.Start(t, `<template name="read"><parameter name="order"/><sequence>`+
		`<property name="copy" expression="$func:order"/>`+factory("json", `["$1"]`, `expression="`+s.read+`"`)+`</sequence></template>`+
		bustest.Proxy(s.save+`<iterate expression="`+split+`"><target><sequence>
			<call-template target="read"><with-param name="order" value="{$ctx:p}"/></call-template>
		</sequence></target></iterate>
		<aggregate><onComplete expression="json-eval($)"><respond/></onComplete></aggregate>`))
	return func() {
		if got := bus.Post(s.contentType, order); strings.Count(got.Body, "A7") != items {
			t.Fatalf("got %d %.200s\n%s", got.Status, got.Body, bus.Log())
		}
	}
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestASavedBodyIsParsedOnceForAllBranches(t *testing.T) {
	for _, s := range savedBodies {
		t.Run(s.name, func(t *testing.T) {
			few, many := allocatedBy(s.start(t, 100)), allocatedBy(s.start(t, 1000))
			if many > 15*few {
				t.Errorf("100 items allocate %d bytes, and 1,000 allocate %d", few, many)
			}
		})
	}
}

func BenchmarkReadingASavedBodyInEachBranch(b *testing.B) {
	for _, s := range savedBodies {
		for _, items := range []int{200, 2000, 20000} {
			b.Run(fmt.Sprint(s.name, "/", items), func(b *testing.B) {
				send := s.start(b, items)
				b.ReportAllocs()
				for b.Loop() {
					send()
				}
			})
		}
	}
}
