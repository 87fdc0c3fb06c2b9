package store

import (
	"fmt"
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
	return s, Definition{TrackKey: compiled("json-eval($.n)").ForOneLook()}, env
}

func compiled(text string) *expr.Expr {
	return expr.Compile(config.Value{Raw: text}, &config.Element{})
}

func jsonOrder(items int) *sdk.Record {
	body := `{"n":"4711","items":[` + strings.Repeat(`{"sku":"TEA-1042","quantity":2,"price":18.50},`, items) + `{}]}`
	return &sdk.Record{ID: "a", Body: []byte(body), Headers: []sdk.Header{
		{Name: "Accept-Encoding", Value: "gzip"}, {Name: "Authorization", Value: "Bearer 0123456789abcdef"},
		{Name: "Content-Type", Value: "application/json"}, {Name: "User-Agent", Value: "Go-http-client/1.1"},
	}}
}

func TestABusinessKeyIsTheSameWithAndWithoutATree(t *testing.T) {
	s, _, _ := keyedSet(64 << 20)
	paths := []string{"$.n", "n", "@.n", "$['n']", "$.n.m", "$['n','m']", "$..m", "$.n[0]", "$.n.length()", "$"}
	bodies := []string{
		``, `4711`, `{}`, `{"n":1.10}`, `{"n":"caf\u00e9"}`, "{\"n\":\"caf\xe9\"}", "\xef\xbb\xbf{\"n\":1}", `{"n":null}`, `{"n":1,"n":2}`,
		`{"n":{"m":true}}`, `{"n":[{"m":7}]}`, `[{"n":1}]`, `{"n":1,"m":`, `<n>1</n>`,
	}
	for _, path := range paths {
		x := compiled("json-eval(" + path + ")")
		for _, contentType := range []string{"application/json", "application/json; charset=ISO-8859-1", "application/xml", "text/plain"} {
			for _, body := range bodies {
				r := &sdk.Record{Body: []byte(body), Headers: []sdk.Header{{Name: "Content-Type", Value: contentType}}}
				keyBy := func(x *expr.Expr) string {
					return fmt.Sprint(s.businessKey(Definition{TrackKey: x}, func(env *flow.Env) *message.Message { return env.FromRecord(r) }))
				}
				if got, want := keyBy(x.ForOneLook()), keyBy(x); got != want {
					t.Errorf("%s in %q of the type %s gives %q, want %q", path, body, contentType, got, want)
				}
			}
		}
	}
}

func TestAPlainPathCostsNoMoreAllocationsInALongerBody(t *testing.T) {
	s, d, _ := keyedSet(64 << 20)
	allocations := func(items int) float64 {
		w := flow.Write{Record: jsonOrder(items)}
		return testing.AllocsPerRun(5, func() { s.withBusinessKey(d, w) })
	}
	// A tree takes at least one for each item.
	if short, long := allocations(1), allocations(1000); long > short+100 {
		t.Errorf("%v allocations for one item, and %v for a thousand", short, long)
	}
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
