package host

import (
	"syscall"
	"testing"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/need"
)

func TestOnlyCallsForMessagesAreCounted(t *testing.T) {
	policies, _ := bundledPlugin(t, policyPlugin.Description)
	policies.Check(sdk.Params{})
	processor := newPolicy(t, policies, "shop")
	_, err := decide(t.Context(), processor, "a")
	must(t, err)
	_, err = decide(t.Context(), processor, "missing")
	wantIs(t, err, sdk.ErrNotFound)
	if got := policies.Usage(); got.Calls != 2 || got.Errors != 1 || got.Busy <= 0 {
		t.Errorf("a processor's usage is %+v", got)
	}

	shelves, _ := bundledPlugin(t, shelfPlugin.Description)
	s := open(t, shelves, sdk.StoreConfig{})
	must(t, put(t.Context(), s, "a"))
	_, err = s.Count(t.Context())
	must(t, err)
	if got := shelves.Usage(); got.Calls != 1 || got.Errors != 0 {
		t.Errorf("a store's usage is %+v", got)
	}
}

func TestAFrozenPluginIsInTroubleUntilItAnswers(t *testing.T) {
	need.Slow(t, "waits for a frozen plugin's ping")
	t.Parallel()
	p, log := bundledPlugin(t, policyPlugin.Description)
	must(t, p.Trouble())
	newPolicy(t, p, "shop")
	must(t, p.Trouble())

	log.signal(t, syscall.SIGSTOP)
	log.await(t, "plugin does not answer")
	wantText(t, p.Trouble(), "does not answer")
	log.signal(t, syscall.SIGCONT)
	log.await(t, "plugin answers again")
	must(t, p.Trouble())
}
