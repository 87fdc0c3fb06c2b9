package load_test

import (
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/sdk"
)

func TestDeferringOnAStoreThatCannotHasItsFinding(t *testing.T) {
	badger := func(more ...sdk.Capability) sdk.Plugin {
		capabilities := append(more, sdk.Durable, sdk.CanCount, sdk.KeepsData)
		return sdk.Plugin{Description: sdk.Description{Name: "badger", Kind: sdk.KindStore, Capabilities: capabilities}}
	}
	const (
		deferred = "\n" + `<parameter name="retry.mode">deferred</parameter>`
		keyed    = `<parameter name="ordering.key">$trp:Key</parameter>`
		taken    = `<messageStore name="orders.deferred"/>`
	)
	for _, c := range []struct {
		class, params, other string
		badger               sdk.Plugin
		code                 sdk.Code
		text                 string
	}{
		{"badger", deferred, taken, badger(sdk.CanDefer), "", ""},
		{"durable", "", "", badger(), "", ""},
		{"durable", deferred, "", badger(sdk.CanDefer), sdk.Risk, `rests on this node's disk in "orders.deferred"`},
		{"durable", keyed + deferred, "", badger(sdk.CanDefer), sdk.Risk, "order holds only on this node"},
		{"durable", deferred, "", badger(), sdk.Unsupported, "no plugin of that name can defer"},
		{"durable", deferred, taken, badger(sdk.CanDefer), sdk.Invalid, "give the configured store of that name another"},
		{"durable", "", taken, badger(sdk.CanDefer), sdk.Risk, "cannot be deferred"},
	} {
		text := `<messageProcessor name="p" class="forwarding" messageStore="orders" targetEndpoint="e">` + c.params + `</messageProcessor>` +
			`<messageStore name="orders" class="` + c.class + `"/><endpoint name="e"><address uri="http://h"/></endpoint>` + c.other
		_, got := bustest.LoadFile([]byte("<definitions>"+text+"</definitions>"), forwarding.Plugin(), c.badger)
		if c.code == "" && len(got) == 0 {
			continue
		}
		line := 1 + strings.Count(c.params, "\n")
		if len(got) != 1 || got[0].Code != c.code || got[0].Line != line || !strings.Contains(got[0].Message, c.text) {
			t.Errorf("%s\n got %v\nwant %s %s", text, got, c.code, c.text)
		}
	}
}
