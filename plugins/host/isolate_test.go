package host

import (
	"errors"
	"testing"

	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
)

func TestMessageThatEndsAProcessorsProgramEndsTheSharedProcessOnce(t *testing.T) {
	t.Parallel()
	p, log := bundledPlugin(t, policyPlugin.Description)
	poisoned := newPolicy(t, p, "one")
	other := newPolicy(t, p, "two")
	bystander := inBackground(t, func() error {
		_, err := other.Decide(t.Context(), sdk.Delivery{Message: view.Of(typical("nap")), Failures: 1})
		return err
	})
	log.await(t, "msg=napping")

	_, err := decide(t.Context(), poisoned, "exit")
	wantIs(t, err, sdk.ErrUnavailable)
	wantIs(t, bystander(), sdk.ErrUnavailable)
	for _, processor := range []sdk.Processor{poisoned, other} {
		eventually(t, "the processors are back", func() bool { _, err := decide(t.Context(), processor, "a"); return err == nil })
	}

	// An operator who activates the processor again has it made anew.
	for _, processor := range []sdk.Processor{poisoned, poisoned, newPolicy(t, p, "one")} {
		_, err = decide(t.Context(), processor, "exit")
		wantText(t, err, "cannot decide on this message", "exit status 7")
		if errors.Is(err, sdk.ErrUnavailable) {
			t.Error("the delivery loop would wait for the plugin, and never blame the message")
		}
		_, err = decide(t.Context(), other, "a")
		must(t, err)
	}

	d, err := decide(t.Context(), other, "nap")
	must(t, err)
	if d.Target != "two" || p.supervisor.suspects.has("nap") || other.(*processor).isolation.link != nil {
		t.Errorf("the bystander was not cleared: %+v", d)
	}
	if p.Restarts() != 1 {
		t.Errorf("the shared process was restarted %d times", p.Restarts())
	}
}
