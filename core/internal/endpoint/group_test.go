package endpoint_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

func TestAGroupChoosesItsMembers(t *testing.T) {
	at := func(path, more string) string {
		return `<endpoint><http method="post" uri-template="$BACKEND/` + path + `"/>` + more + `</endpoint>`
	}
	const down = `<endpoint><address uri="$DOWN"/></endpoint>`
	const weighted = `<loadbalance algorithm="org.apache.synapse.endpoints.algorithms.WeightedRoundRobin">`
	for name, c := range map[string]struct{ group, reached, statuses string }{
		"the first that works": {`<failover>` + down + at("a", "") + at("b", "") + `</failover>`, "a a a a", "200 200 200 200"},
		"none works":           {`<failover>` + down + down + `</failover>`, "", "500 500 500 500"},
		"a refusal is a reply": {`<failover>` + at("400", "") + at("b", "") + `</failover>`, "400 400 400 400", "400 400 400 400"},
		"in turn":              {`<loadbalance>` + at("a", "") + at("b", "") + `</loadbalance>`, "a b a b", "200 200 200 200"},
		"by weight":            {weighted + at("a", `<property name="loadbalance.weight" value="3"/>`) + at("b", "") + `</loadbalance>`, "a a a b", "200 200 200 200"},
		"past one that fails":  {`<loadbalance>` + down + at("a", "") + `</loadbalance>`, "a a a a", "200 200 200 200"},
		"groups in groups":     {`<failover><endpoint><loadbalance>` + down + down + `</loadbalance></endpoint>` + at("a", "") + `</failover>`, "a a a a", "200 200 200 200"},
		"one in itself":        {`<failover><endpoint key="g"/><endpoint key="g"/></failover>`, "", "500 500 500 500"},
	} {
		t.Run(name, func(t *testing.T) {
			bus := bustest.Start(t, `<endpoint name="g">`+c.group+`</endpoint>`+bustest.Proxy(`<call><endpoint key="g"/></call><respond/>`))
			bus.Handle(func(w http.ResponseWriter, r *http.Request) {
				if status, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
					w.WriteHeader(status)
				}
			})
			var statuses, reached []string
			for range 4 {
				statuses = append(statuses, strconv.Itoa(bus.Post("text/plain", "order").Status))
			}
			for _, r := range bus.Received() {
				if reached = append(reached, r.URI[1:]); r.Body != "order" {
					t.Errorf("a member got %q", r.Body)
				}
			}
			if strings.Join(reached, " ") != c.reached || strings.Join(statuses, " ") != c.statuses {
				t.Errorf("reached %v with %v, want %s with %s\n%s", reached, statuses, c.reached, c.statuses, bus.Log())
			}
		})
	}
}

func TestAnEndpointTemplateIsFilledForEachUse(t *testing.T) {
	use := func(path string) string {
		return `<call><endpoint template="t" uri="$BACKEND"><parameter name="path" value="` + path + `"/></endpoint></call>`
	}
	bus := bustest.Start(t, `<template name="t"><parameter name="path"/><endpoint><http method="post" uri-template="$uri/$path"/></endpoint></template>`+bustest.Proxy(use("a")+use("b")))
	if bus.Post("text/plain", "x"); len(bus.Received()) != 2 || bus.Received()[0].URI != "/a" || bus.Received()[1].URI != "/b" {
		t.Errorf("the backend got %v", bus.Received())
	}
	_, findings := bustest.Load(`<template name="t"><endpoint><failover><endpoint template="t"/><endpoint template="t"/></failover></endpoint></template><endpoint name="e" template="t"/>`)
	if len(findings) == 0 || !strings.Contains(findings[0].Message, "without end") {
		t.Errorf("a template in itself: %.300v", findings)
	}
}
