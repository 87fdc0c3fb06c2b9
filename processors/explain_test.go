package processors_test

import (
	"testing"

	"github.com/esb/esb/sdk"
)

func TestAProcessorSaysWhatBecomesOfAMessageThatKeepsFailing(t *testing.T) {
	for config, want := range map[string]string{
		"forwarding":                                       "After 4 attempts, the processor deactivates, and the message stays in its store.",
		"forwarding max.delivery.attempts=-1":              "A message is tried again until it succeeds.",
		"forwarding max.delivery.attempts=1" + failStore:   `After 1 attempt, a message is parked in "failed".`,
		"forwarding max.delivery.drop=true" + failStore:    "After 4 attempts, a message is dropped.",
		"sampling sequence=s" + failStore:                  `After 4 attempts, a message is parked in "failed".`,
		"failover message.target.store.name=orders":        "A message is tried again until it succeeds.",
		"forwarding max.deliver.attempts=0":                "No message is tried: the processor deactivates at the first, since max.deliver.attempts is 0.",
		"forwarding fail.status.codes=400,422" + failStore: `After 4 attempts, a message is parked in "failed"; one that gets status 400 or 422 is parked in "failed" at once.`,
	} {
		if got := mustLoad(t, config).(sdk.Explainer).OnFailure(); got != want {
			t.Errorf("%s:\n got %s\nwant %s", config, got, want)
		}
	}
}

func TestAVariantSaysHowItSetsAMessageAside(t *testing.T) {
	plugin := variant(sdk.Inject("review"))
	params, _ := plugin.Resolve(nil)
	p, err := plugin.NewProcessor(params)
	if err != nil {
		t.Fatal(err)
	}
	if got := p.(sdk.Explainer).OnFailure(); got != `After 4 attempts, a message is given to the sequence "review".` {
		t.Errorf("got %s", got)
	}
}
