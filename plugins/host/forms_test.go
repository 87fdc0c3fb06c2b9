package host

import (
	"bytes"
	"fmt"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/plugins/host/testdata/echo"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/build"
)

// echoForms returns one processor plugin in each form that it can run in.
func echoForms(t testing.TB) map[string]sdk.Plugin {
	program, log := bundledPlugin(t, echo.Plugin.Description)
	path := filepath.Join(t.TempDir(), "echo.wasm")
	must(t, build.Wasm(path, "plugins/host/testdata/echo/cmd", "-buildvcs=false", "-ldflags=-s -w"))
	module, err := Open(path, log.logger())
	must(t, err)
	t.Cleanup(func() { must(t, module.Close()) })
	return map[string]sdk.Plugin{"in process": echo.Plugin, "as a binary": program.Plugin, "as Wasm": module.Plugin}
}

var deliveries = map[string]sdk.Delivery{
	"no failure": {},
	"no answer": {
		Failures: 1, FailedInjects: 1,
		Last: sdk.Outcome{Action: sdk.ActionInject, Code: sdk.RolledBack, Error: "busy\xff"},
	},
	"a refusal": {
		Failures: 1006, FailedSends: 1001, FailedInjects: 2, FailedMoves: 3,
		Last: sdk.Outcome{
			Action: sdk.ActionSend, Code: sdk.FailedAttempt, Status: 429, Error: "refused", RetryAfter: time.Hour,
			Reply:  []byte("caf\xe9\x00"),
			Header: sdk.Headers{"X-Why": {"z", "caf\xe9", "", "a"}, "x-why": {"other"}, "Empty": {""}},
		},
	},
	"the longest reply": {
		Failures: 1, FailedSends: 1,
		Last: sdk.Outcome{Action: sdk.ActionSend, Status: 500, Reply: bytes.Repeat([]byte("01234567"), sdk.MaxReply/8)},
	},
}

// wantEveryField fails for a field that the test leaves out, such as one that sdk has just gained.
func wantEveryField(t *testing.T, structs ...any) {
	for _, s := range structs {
		for field, value := range reflect.ValueOf(s).Fields() {
			if value.IsZero() {
				t.Errorf("nothing shows that %T.%s crosses", s, field.Name)
			}
		}
	}
}

func TestPlansDeliveriesAndDecisionsAreTheSameInEveryForm(t *testing.T) {
	t.Parallel()
	forms := echoForms(t)
	for _, to := range []string{"", "shop\xff"} {
		params := sdk.Params{"to": to}
		direct, err := echo.Plugin.NewProcessor(params)
		must(t, err)
		for form, plugin := range forms {
			processor, err := plugin.NewProcessor(params)
			must(t, err)
			if got, want := processor.Plan(), direct.Plan(); !reflect.DeepEqual(got, want) {
				t.Errorf("%s, the plan is %+v, want %+v", form, got, want)
			}
			for name, d := range deliveries {
				d.Message = view.Of(typical("a"))
				want, _ := direct.Decide(t.Context(), d)
				if got, err := processor.Decide(t.Context(), d); err != nil || !reflect.DeepEqual(got, want) {
					t.Errorf("%s, after %s: %v\ngot  %+.900v\nwant %+.900v", form, name, err, got, want)
				}
			}
		}
	}

	full, err := echo.Plugin.NewProcessor(sdk.Params{"to": "shop"})
	must(t, err)
	refusal := deliveries["a refusal"]
	refusal.Message = view.Of(typical("a"))
	wantEveryField(t, full.Plan(), full.Plan().First, refusal, refusal.Last)
}

// The processor looks at nothing, so this is what a failure costs on its way to one.
func BenchmarkDecideInEveryForm(b *testing.B) {
	for form, plugin := range echoForms(b) {
		processor, err := plugin.NewProcessor(nil)
		must(b, err)
		for name, d := range deliveries {
			d.Message = view.Of(typical("a"))
			b.Run(fmt.Sprintf("%s/%s", form, name), func(b *testing.B) {
				for b.Loop() {
					_, err := processor.Decide(b.Context(), d)
					must(b, err)
				}
			})
		}
	}
}
