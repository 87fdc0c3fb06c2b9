package store

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

func keyedSet(memory int64) (*Set, Definition, *flow.Env) {
	env := &flow.Env{Memory: budget.NewAccount(memory, 1<<20)}
	s := &Set{logger: slog.New(slog.DiscardHandler), env: func() (*flow.Env, func()) { return env, func() {} }}
	return s, Definition{TrackKey: expr.Compile(config.Value{Raw: "json-eval($.n)"}, &config.Element{})}, env
}

func jsonOrder(items int) *sdk.Record {
	body := `{"n":"4711","items":[` + strings.Repeat(`{"sku":"TEA-1042","quantity":2,"price":18.50},`, items) + `{}]}`
	return &sdk.Record{ID: "a", Body: []byte(body), Headers: []sdk.Header{{Name: "Content-Type", Value: "application/json"}}}
}

func TestALackOfMemoryCostsTheBusinessKeyAndNotTheWrite(t *testing.T) {
	s, d, env := keyedSet(64 << 20)
	w := flow.Write{Record: jsonOrder(10_000), Memory: env.Memory.NewClaim()}
	if key := message.BusinessKey(s.withBusinessKey(d, w)); key != "4711" {
		t.Fatalf("with memory to spare, the key is %q", key)
	}
	for env.Memory.NewClaim().Take(256<<10) == nil {
		// Other messages take all that there is.
	}
	if key := message.BusinessKey(s.withBusinessKey(d, w)); key != "" || w.Memory.Refusal() != nil {
		t.Errorf("the key is %q, and the write's claim has %v", key, w.Memory.Refusal())
	}
}

func BenchmarkBusinessKey(b *testing.B) {
	s, d, _ := keyedSet(1 << 30)
	w := flow.Write{Record: jsonOrder(20)}
	for b.Loop() {
		if message.BusinessKey(s.withBusinessKey(d, w)) != "4711" {
			b.Fatal("no key")
		}
	}
}
