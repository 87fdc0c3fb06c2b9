package flow_test

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/listener"
	"github.com/esb/esb/core/internal/load"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

var flowCount = flag.Uint64("flows", 2000, "how many random flows to try")

const randomRequest = `[{"x":"mx"},{"y":"my"}]`

// trial is one run of a random flow, as it looked from outside.
type trial struct {
	*generator
	offers []offer
	// byCaller is set for a request. answeredBy is then the X-By header of its answer, and answer the body.
	byCaller           bool
	status             int
	answeredBy, answer string
	// succeeded says that the caller got a 2xx, or that the message left its store or broker.
	succeeded bool
	// drops counts those that were counted.
	drops int64
}

// TestRandomFlowsKeepThePromises checks that no failure is passed off as success, that a message
// leaves only after a hand-off or a counted drop, and that each hand-off keeps its ID.
func TestRandomFlowsKeepThePromises(t *testing.T) {
	rescued, failed := 0, 0
	for seed := range *flowCount {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 14)), inHandler: map[int]bool{}}
		steps, onFault := g.sequence(3, false), g.maybe(2, true)
		xml := `<sequence name="in">` + beginning + steps + `</sequence><sequence name="onFault">` + onFault + `</sequence>` +
			`<proxy name="P"><target inSequence="in" faultSequence="onFault"/></proxy>` + g.artifacts.String()
		set, findings := bustest.Load(xml)
		if slices.ContainsFunc(findings, func(f config.Finding) bool { return f.Severity == config.Error }) {
			t.Fatalf("seed %d: %v\n%s", seed, findings, xml)
		}
		for _, origin := range []string{"caller", "processor", "inbound"} {
			ids := map[string]string{}
			for attempt, failures := range []uint32{40, 15, 0} {
				run := try(t, g, set, origin, attempt+1, &world{seed: seed*3 + uint64(attempt), failures: failures})
				problem := run.check()
				if origin != "caller" {
					problem += run.checkSameIDs(ids)
				}
				if problem != "" {
					t.Fatalf("seed %d, from a %s, attempt %d: %s\n%s\n%s", seed, origin, attempt+1, problem, run, xml)
				}
				if !run.succeeded {
					failed++
				} else if anyFailed(run.offers) {
					rescued++
				}
			}
		}
	}
	if least := int(*flowCount) / 4; rescued < least || failed < least {
		t.Errorf("only %d runs got over a failure and %d did not, so the flows test too little", rescued, failed)
	}
}

func try(t *testing.T, g *generator, set *load.Set, origin string, attempt int, w *world) trial {
	env := &flow.Env{
		Artifacts: set.Artifacts, Stores: w, Transport: w, Memory: budget.NewAccount(1<<30, bustest.MaxBody),
		Logger: slog.New(slog.DiscardHandler), Counters: &flow.Counters{},
	}
	run := trial{generator: g, byCaller: origin == "caller"}
	if run.byCaller {
		request := httptest.NewRequest(http.MethodPost, "/services/P", strings.NewReader(randomRequest))
		request.Header.Set("Content-Type", "application/json")
		answer := httptest.NewRecorder()
		(&listener.Handler{Services: &set.Services, Env: env, Flows: t.Context()}).ServeHTTP(answer, request)
		run.status, run.answeredBy, run.answer = answer.Code, answer.Header().Get("X-By"), answer.Body.String()
		// An answer that went out before the other branches had ended promises nothing of them.
		run.succeeded = flow.IsSuccess(run.status) && env.Counters.FailedAfterAnswer.Load() == 0
		run.drops = env.Counters.Dropped.Load()
	} else {
		enter := func() (*flow.Env, func()) { return env, func() {} }
		var actions delivery.Actions = &delivery.FlowActions{Enter: enter}
		if origin == "inbound" {
			env.Inbounds = map[string]flow.InboundFlow{"in": {Sequence: flow.Named("in"), OnFault: flow.Named("onFault")}}
			actions = &delivery.InboundActions{Policy: delivery.InboundPolicy{Name: "in"}, Enter: enter}
		}
		record := &sdk.Record{ID: "id", Method: http.MethodPost, Headers: []sdk.Header{{Name: "Content-Type", Value: "application/json"}}, Body: []byte(randomRequest)}
		result := actions.Perform(t.Context(), delivery.Attempt{Decision: sdk.Inject("in"), Record: record, Number: attempt})
		run.succeeded = result.Failure == nil
		if result.Dropped {
			run.drops = env.Counters.Dropped.Load()
		}
	}
	run.offers = w.offers
	return run
}

func anyFailed(offers []offer) bool {
	return slices.ContainsFunc(offers, func(o offer) bool { return !o.taken })
}

func (r trial) check() string {
	if !r.succeeded && !anyFailed(r.offers) && !r.joins {
		return "it failed, though every store and backend worked"
	}
	taken := map[string]bool{}
	for i, o := range r.offers {
		if o.taken && taken[o.id] {
			return fmt.Sprintf("two messages have the ID of step %d", o.step)
		}
		taken[o.id] = taken[o.id] || o.taken
		if r.succeeded && !o.taken && !r.madeUpFor(o, r.offers[i+1:]) {
			return fmt.Sprintf("it passed for a success, though step %d failed", o.step)
		}
	}
	return ""
}

// madeUpFor reports whether anything that happened after a failed offer allows the flow to succeed.
func (r trial) madeUpFor(failed offer, later []offer) bool {
	isReply := !failed.toStore && !failed.oneWay && failed.status != 0
	for _, o := range later {
		if o.taken && (holds(o.body, failed.body) || failed.holdsABeginning(o.body)) {
			return true
		}
	}
	switch {
	case isReply && r.setsStatus && (r.inHandler[failed.step] || anyFailed(later)):
		return true
	case !r.byCaller:
		return r.drops > 0
	case failed.toStore:
		return false
	case r.drops > 0 || r.answeredBy == "handler with a status":
		return true
	case isReply:
		// The flow has seen the refusal, and the caller sees what it has made of that.
		return r.status != http.StatusAccepted
	}
	// As in WSO2, a handler may answer a failed call with a body of its own.
	echoes := holds(r.answer, failed.body) && holds(failed.body, r.answer)
	return !failed.oneWay && r.status != http.StatusAccepted && (!echoes || r.joins)
}

// checkSameIDs compares the ID of each step's hand-off with the one that it had in earlier attempts.
// A handler's are left out, since those take the ID of whichever hand-off has failed.
func (r trial) checkSameIDs(earlier map[string]string) string {
	for _, o := range r.offers {
		place := fmt.Sprint(o.step, o.path)
		// The parts of an inner split that reach an outer aggregate make other batches each time.
		mayDiffer := r.inHandler[o.step] || r.splits > 1 && strings.Contains(o.path, "joined")
		if id, seen := earlier[place]; seen && id != o.id && !mayDiffer {
			return fmt.Sprintf("step %d had the ID %s before", o.step, id)
		}
		earlier[place] = o.id
	}
	return ""
}

func (r trial) String() string {
	text := fmt.Sprintf("status %d by %q with %s; %d drops", r.status, r.answeredBy, r.answer, r.drops)
	for _, o := range r.offers {
		text += fmt.Sprintf("\n%+v", o)
	}
	return text
}
