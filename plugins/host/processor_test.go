package host

import (
	"context"
	"errors"
	"io"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
)

func newPolicy(t testing.TB, p *Plugin, target string) sdk.Processor {
	t.Helper()
	processor, err := p.NewProcessor(sdk.Params{"target": target})
	must(t, err)
	return processor
}

func decide(ctx context.Context, p sdk.Processor, id string) (sdk.Decision, error) {
	return p.Decide(ctx, sdk.Delivery{Message: view.Of(typical(id))})
}

func TestHeadersAndPropertiesCrossUnchanged(t *testing.T) {
	p, _ := bundledPlugin(t, policyPlugin.Description)
	want := envelope(view.Of(typical("echo")))
	if got, err := decide(t.Context(), newPolicy(t, p, "shop"), "echo"); err != nil || got.Reason != want {
		t.Errorf("decision = %+v, %v; want %q", got, err, want)
	}
}

type watchedView struct {
	sdk.View
	reads *int
	err   error
}

func (v watchedView) Body() ([]byte, error) {
	*v.reads++
	body, _ := v.View.Body()
	return body, v.err
}

func TestBodyCrossesOnlyWhenAskedForAndOnce(t *testing.T) {
	p, _ := bundledPlugin(t, policyPlugin.Description)
	processor, reads := newPolicy(t, p, "shop"), 0
	body := strings.Repeat("0123456789", 500_000)
	ask := func(id string, err error) (sdk.Decision, error) {
		r := &sdk.Record{ID: id, Body: []byte(body)}
		return processor.Decide(t.Context(), sdk.Delivery{Message: watchedView{view.Of(r), &reads, err}})
	}
	if _, err := ask("echo", nil); err != nil || reads != 0 {
		t.Errorf("%d reads, %v", reads, err)
	}
	if d, err := ask("body", nil); err != nil || reads != 1 || d.Reason != body+body {
		t.Errorf("%d reads, %d bytes, %v", reads, len(d.Reason), err)
	}
	_, err := ask("body", errors.New("it is gone"))
	wantText(t, err, "it is gone")
}

func TestFailuresAndPanicsBecomeErrorsAndTheProcessLivesOn(t *testing.T) {
	p, log := bundledPlugin(t, policyPlugin.Description)
	if _, err := p.NewProcessor(sdk.Params{"fail": "interval is too short"}); err == nil || err.Error() != "interval is too short" {
		t.Errorf("got %v", err)
	}
	if got := p.Check(sdk.Params{"a": "1"}); !reflect.DeepEqual(got, []sdk.Finding{{Param: "a", Code: sdk.Risk, Message: "a is 1"}}) {
		t.Errorf("findings = %v", got)
	}
	wantText(t, p.Check(sdk.Params{"panic": "oh no"}), "invalid", "panic in Check: oh no")

	processor := newPolicy(t, p, "shop")
	_, err := decide(t.Context(), processor, "panic")
	wantText(t, err, "panic in Decide: no idea")
	log.await(t, "policy.Decide")
	_, err = decide(t.Context(), processor, "missing")
	wantIs(t, err, sdk.ErrNotFound)
	if _, err := decide(t.Context(), processor, "a"); err != nil || len(log.pids()) != 1 {
		t.Errorf("%v, after starting %v", err, log.pids())
	}
}

func TestCancellationReachesDecide(t *testing.T) {
	p, log := bundledPlugin(t, policyPlugin.Description)
	processor := newPolicy(t, p, "shop")
	ctx, cancel := context.WithCancel(t.Context())
	wait := inBackground(t, func() error { _, err := decide(ctx, processor, "block"); return err })
	log.await(t, "msg=blocked")
	cancel()
	wantIs(t, wait(), context.Canceled)
	log.await(t, "msg=unblocked")
}

func TestProcessorsAreRemadeAfterARestart(t *testing.T) {
	p, log := bundledPlugin(t, policyPlugin.Description)
	processors := map[string]sdk.Processor{"one": newPolicy(t, p, "one"), "two": newPolicy(t, p, "two")}
	closed := newPolicy(t, p, "closed")
	must(t, closed.(io.Closer).Close())
	wait := inBackground(t, func() error { _, err := decide(t.Context(), processors["one"], "block"); return err })
	log.await(t, "msg=blocked")

	log.signal(t, syscall.SIGKILL)
	wantIs(t, wait(), sdk.ErrUnavailable)
	for target, processor := range processors {
		eventually(t, target+" decides again", func() bool {
			d, err := decide(t.Context(), processor, "a")
			if err != nil {
				wantIs(t, err, sdk.ErrUnavailable)
			}
			return d.Target == target
		})
	}
	_, err := decide(t.Context(), closed, "a")
	wantText(t, err, "closed")
}
