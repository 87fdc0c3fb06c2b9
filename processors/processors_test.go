package processors_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/processors/failover"
	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/processors/sampling"
	"github.com/esb/esb/sdk"
)

const failStore = " message.processor.failMessagesStore=failed"

// load takes a class and its parameters, as in "sampling sequence=s", the way that esb does.
func load(config string) (sdk.Processor, []sdk.Finding, error) {
	plugins := map[string]sdk.Plugin{}
	for _, p := range []sdk.Plugin{forwarding.Plugin(), sampling.Plugin(), failover.Plugin()} {
		plugins[p.Name] = p
	}
	words := strings.Fields(config)
	given := map[string]string{}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		given[name] = strings.ReplaceAll(value, "_", " ")
	}
	plugin := plugins[words[0]]
	params, findings := plugin.Resolve(given)
	p, err := plugin.NewProcessor(params)
	return p, append(findings, plugin.Check(params)...), err
}

func mustLoad(t *testing.T, config string) sdk.Processor {
	t.Helper()
	p, _, err := load(config)
	if err != nil {
		t.Fatalf("%s: %v", config, err)
	}
	return p
}

// failed returns a delivery after one more failure.
func failed(d sdk.Delivery, last sdk.Outcome) sdk.Delivery {
	d.Failures++
	d.Last = last
	switch last.Action {
	case sdk.ActionSend:
		d.FailedSends++
	case sdk.ActionInject:
		d.FailedInjects++
	default:
		d.FailedMoves++
	}
	return d
}

func TestPlans(t *testing.T) {
	const cron, ms = "0/10 * * * * ?", time.Millisecond
	const withCron = " cronExpression=0/10_*_*_*_*_?"
	send, inject, move := sdk.Send(""), sdk.Inject("s"), sdk.MoveTo("t")
	for config, want := range map[string]sdk.Plan{
		"forwarding":                                     {Workers: 1, Interval: time.Second, First: send},
		"forwarding interval=0 member.count=16":          {Workers: 16, First: send},
		"forwarding batch.size=200 batch.wait=50":        {Workers: 1, Interval: time.Second, First: send, Batch: 200, BatchWait: 50 * ms},
		"forwarding batch.size=1":                        {Workers: 1, Interval: time.Second, First: send},
		"forwarding consume.all=TRUE":                    {Workers: 1, Interval: time.Second, Drain: true, First: send},
		"forwarding interval=100" + withCron:             {Workers: 1, Cron: cron, Drain: true, Pause: 100 * ms, First: send},
		"forwarding consume.all=false" + withCron:        {Workers: 1, Cron: cron, First: send},
		"forwarding non.retry.status.codes=429,_300,200": {Workers: 1, Interval: time.Second, First: send.Accept(300, 429)},
		"forwarding target.endpoint=e message.processor.reply.sequence=r message.processor.fault.sequence=f": {
			Workers: 1, Interval: time.Second, First: sdk.Send("e").OnReply("r").OnFault("f")},
		"sampling sequence=s interval=20 concurrency=3 member.count=2": {Workers: 6, Interval: 20 * ms, First: inject},
		"sampling sequence=s concurrency=3" + withCron:                 {Workers: 3, Cron: cron, First: inject},
		"failover message.target.store.name=t":                         {Workers: 1, Interval: time.Second, First: move},
		"failover message.target.store.name=t" + withCron:              {Workers: 1, Cron: cron, Drain: true, Pause: time.Second, First: move},
	} {
		// Printed, so that no list and an empty one are the same.
		if got := mustLoad(t, config).Plan(); fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", want) {
			t.Errorf("%s:\n got %+v\nwant %+v", config, got, want)
		}
	}
}

func TestHugeCountsDoNotWrapRoundToFewWorkers(t *testing.T) {
	if n := mustLoad(t, "sampling sequence=s concurrency=4294967296 member.count=4294967296").Plan().Workers; n < 1e6 {
		t.Errorf("%d workers", n)
	}
}

func TestWhatFollowsEachFailure(t *testing.T) {
	const endless = "send send+1s send+1s send+1s send+1s send+1s send+1s send+1s"
	// A decision that is marked Exhausted has a !.
	for config, want := range map[string]string{
		"forwarding": "send send+1s send+1s send+1s deactivate!",
		"forwarding max.delivery.attempts=2 client.retry.interval=30s":             "send send+30s deactivate!",
		"forwarding max.deliver.attempts=2 retry.interval=5 max.deliver.drop=True": "send send+5ms drop!",
		"forwarding max.delivery.attempts=1 max.delivery.drop=ENABLED" + failStore: "send drop!",
		"forwarding max.delivery.attempts=1 max.delivery.drop=false" + failStore:   "send move! move+500ms! move+1s! move+2s! move+4s! deactivate!",
		"forwarding max.delivery.attempts=0 max.delivery.drop=Enabled":             endless,
		"forwarding retry.schedule=5s,_5m,_1d":                                     "send send+5s send+5m0s send+24h0m0s deactivate!",
		"forwarding retry.schedule=5s,9s max.delivery.attempts=5":                  "send send+5s send+9s send+9s send+9s deactivate!",
		"forwarding retry.schedule=5s,9s max.delivery.attempts=2":                  "send send+5s deactivate!",
		"forwarding retry.schedule=1s max.delivery.attempts=-1":                    endless,
		"sampling sequence=s retry.schedule=0,7s":                                  "inject inject inject+7s deactivate!",
		"failover message.target.store.name=t retry.schedule=7s":                   "move move+7s deactivate!",
		"forwarding max.delivery.attempts=-1":                                      endless,
		"forwarding max.deliver.attempts=-1":                                       endless,
		"forwarding max.deliver.attempts=0 max.deliver.drop=true":                  "deactivate",
		"sampling sequence=s": "inject inject+1s inject+1s inject+1s deactivate!",
		"sampling sequence=s max.delivery.attempts=1" + failStore:      "inject move! move+500ms! move+1s! move+2s! move+4s! deactivate!",
		"failover message.target.store.name=t":                         strings.ReplaceAll(endless, "send", "move"),
		"failover message.target.store.name=t max.delivery.attempts=2": "move move+1s deactivate!",
	} {
		p := mustLoad(t, config)
		var got []string
		for delivery := (sdk.Delivery{}); delivery.Failures < 8; {
			d, err := p.Decide(t.Context(), delivery)
			if err != nil {
				t.Fatal(err)
			}
			if delivery.Failures == 0 && !reflect.DeepEqual(d, p.Plan().First) {
				t.Errorf("%s: decides %+v first, but plans %+v", config, d, p.Plan().First)
			}
			word := string(d.Action)
			if d.Delay > 0 {
				word += "+" + d.Delay.String()
			}
			if d.Exhausted {
				word += "!"
			}
			if got = append(got, word); d.Action == sdk.ActionDrop || d.Action == sdk.ActionDeactivate {
				break
			}
			delivery = failed(delivery, sdk.Outcome{Action: d.Action, Error: "refused"})
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s:\n got %s\nwant %s", config, got, want)
		}
	}
}

func TestARetryIsTheFirstAttemptAgain(t *testing.T) {
	p := mustLoad(t, "forwarding target.endpoint=e non.retry.status.codes=404 message.processor.reply.sequence=r message.processor.fault.sequence=f")
	got, _ := p.Decide(t.Context(), sdk.Delivery{Failures: 1})
	if want := p.Plan().First.After(time.Second); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestApacheRetriesOnlyTheListedErrorStatuses(t *testing.T) {
	accepted := mustLoad(t, "forwarding retry.http.status.codes=500,503").Plan().First.Accepted
	for status, want := range map[int]bool{302: false, 400: true, 500: false, 502: true, 503: false, 599: true} {
		if slices.Contains(accepted, status) != want {
			t.Errorf("%d counts as delivered: %v", status, !want)
		}
	}
}

func TestFindings(t *testing.T) {
	for config, want := range map[string][]string{
		"forwarding max.delivery.drop=Disabled max.delivery.attempts=1 client.retry.interval=1s":                      nil,
		"forwarding max.delivery.attempts=3 max.deliver.attempts=3":                                                   nil,
		"forwarding max.delivery.attempts=4 max.deliver.attempts=3":                                                   {"invalid max.deliver.attempts differs"},
		"forwarding max.delivery.attempts=0 max.deliver.attempts=0":                                                   {"invalid max.deliver.attempts differs"},
		"forwarding max.delivery.drop=yes":                                                                            {"invalid max.delivery.drop Enabled or Disabled"},
		"forwarding max.delivery.drop=true":                                                                           {"risk max.delivery.drop discards"},
		"forwarding max.delivery.drop=Enabled" + failStore:                                                            {`risk max.delivery.drop nothing reaches "failed"`},
		"forwarding max.delivery.attempts=-1" + failStore:                                                             {"ignored message.processor.failMessagesStore no effect"},
		"forwarding max.delivery.attempts=1 client.retry.interval=5":                                                  {"ignored client.retry.interval no retry"},
		"forwarding retry.schedule=5s,2h client.retry.interval=1s retry.backoff.multiplier=1 max.delivery.attempts=3": nil,
		"forwarding retry.schedule=5s,2h retry.backoff.max=3h":                                                        nil,
		"forwarding retry.schedule=5s,soon":                                                                           {`invalid retry.schedule "soon"`},
		"forwarding retry.schedule=5s retry.interval=2s":                                                              {"invalid retry.schedule contradicts client.retry.interval"},
		"forwarding retry.schedule=5s retry.backoff.multiplier=2":                                                     {"invalid retry.schedule contradicts retry.backoff.multiplier"},
		"forwarding retry.schedule=5s,2h retry.backoff.max=1h":                                                        {"ignored retry.backoff.max cuts no wait"},
		"forwarding retry.schedule=5s,2h max.delivery.attempts=2":                                                     {"ignored retry.schedule allows only 2"},
		"forwarding batch.size=0":                                                                                     {"invalid batch.size 1 to 200"},
		"forwarding batch.size=201 batch.wait=1s":                                                                     {"invalid batch.size 1 to 200"},
		"forwarding batch.wait=1s":                                                                                    {"invalid batch.wait needs a batch"},
		"forwarding batch.size=2 message.processor.reply.sequence=r":                                                  {"invalid batch.size one reply"},
		"sampling sequence=s fail.status.codes=422":                                                                   {"invalid fail.status.codes needs a fail store"},
		"forwarding member.count=0":                                                                                   {"invalid member.count 1 or more"},
		"forwarding non.retry.status.codes=200,202":                                                                   {"ignored non.retry.status.codes 2xx"},
		"forwarding non.retry.status.codes=4xx":                                                                       {`invalid non.retry.status.codes "4xx"`},
		"forwarding non.retry.status.codes=600":                                                                       {`invalid non.retry.status.codes "600"`},
		"forwarding retry.http.status.codes=204,500":                                                                  {"ignored retry.http.status.codes 204", "risk retry.http.status.codes discarded"},
		"forwarding retry.http.status.codes=500 non.retry.status.codes=500":                                           {"invalid retry.http.status.codes 500", "risk retry.http.status.codes discarded"},
		"forwarding consume.all=false interval=5 cronExpression=x":                                                    {"ignored interval one message"},
		"forwarding fail.status.codes=400":                                                                            {"invalid fail.status.codes needs a fail store"},
		"forwarding fail.status.codes=400 max.delivery.attempts=-1" + failStore:                                       nil,
		"forwarding fail.status.codes=204" + failStore:                                                                {"invalid fail.status.codes 2xx"},
		"forwarding fail.status.codes=400 non.retry.status.codes=400" + failStore:                                     {"invalid fail.status.codes counts as delivered"},
		"forwarding retry.backoff.multiplier=1.5":                                                                     nil,
		"forwarding retry.backoff.multiplier=0.5":                                                                     {"invalid retry.backoff.multiplier 1 or more"},
		"forwarding retry.backoff.multiplier=1,5":                                                                     {"invalid retry.backoff.multiplier such as"},
		"forwarding retry.backoff.multiplier=NaN":                                                                     {"invalid retry.backoff.multiplier 1 or more"},
		"forwarding retry.backoff.multiplier=Inf":                                                                     {"invalid retry.backoff.multiplier 1 or more"},
		"forwarding retry.backoff.max=1 retry.backoff.multiplier=2":                                                   {"ignored retry.backoff.multiplier below retry.backoff.max"},
		"sampling":                                        {`invalid  "sequence"`},
		"sampling sequence=s concurrency=-2":              {"invalid concurrency 1 or more"},
		"sampling sequence=s concurrency=two":             {"invalid concurrency whole number"},
		"sampling sequence=s interval=5 cronExpression=x": {"ignored interval one batch"},
		"failover": {`invalid  "message.target.store.name"`},
		"failover message.target.store.name=t max.delivery.drop=Enabled": {"ignored max.delivery.drop no effect"},
	} {
		_, findings, _ := load(config)
		if !slices.EqualFunc(findings, want, func(f sdk.Finding, want string) bool {
			text, ok := strings.CutPrefix(want, string(f.Code)+" "+f.Param+" ")
			return ok && strings.Contains(f.Message, text)
		}) {
			t.Errorf("%s:\n got %q\nwant %q", config, findings, want)
		}
	}
}

func TestNewProcessorRefusesWhatCheckRefuses(t *testing.T) {
	for _, config := range []string{"forwarding max.delivery.drop=yes", "forwarding fail.status.codes=400"} {
		if _, _, err := load(config); err == nil {
			t.Errorf("%s is accepted", config)
		}
	}
}

func TestNamesOfArtifactsAreTyped(t *testing.T) {
	for _, plugin := range []sdk.Plugin{forwarding.Plugin(), sampling.Plugin(), failover.Plugin()} {
		for _, p := range plugin.Params {
			for _, kind := range []sdk.Type{sdk.EndpointName, sdk.SequenceName, sdk.StoreName} {
				if strings.Contains(strings.ToLower(p.Name), string(kind)) != (p.Type == kind) {
					t.Errorf("%s: %s has type %q", plugin.Name, p.Name, p.Type)
				}
			}
		}
	}
}
