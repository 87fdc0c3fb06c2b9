package host

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/esb/esb/sdk"
)

// Usage is a plugin's calls for messages: a mediator's mediations, a processor's decisions and a store's writes.
type Usage struct {
	Calls, Errors int64
	// Busy is the time that all of them took.
	Busy time.Duration
}

// usage counts the calls to a program.
type usage struct{ calls, errors, busy atomic.Int64 }

// count does not blame the plugin for a call that its caller gave up.
func (u *usage) count(ctx context.Context, began time.Time, failed bool) {
	u.calls.Add(1)
	u.busy.Add(int64(time.Since(began)))
	if failed && !errors.Is(ctx.Err(), context.Canceled) {
		u.errors.Add(1)
	}
}

func isFailedWrite(err error) bool {
	if err == nil {
		return false
	}
	_, isRepeat := errors.AsType[*sdk.RepeatError](err)
	return !isRepeat
}

// Usage counts from when this version of the plugin was found.
func (p *Plugin) Usage() Usage {
	if p.Module != nil {
		counts := p.Module.options.Usage.Read()
		return Usage{Calls: counts.Calls, Errors: counts.Errors, Busy: counts.Busy}
	}
	u := &p.supervisor.usage
	return Usage{Calls: u.calls.Load(), Errors: u.errors.Load(), Busy: time.Duration(u.busy.Load())}
}

// Trouble returns why the plugin's process takes no calls now: it has died, or does not answer. It
// never waits, and returns nil for a module and for a program that has not been needed yet.
func (p *Plugin) Trouble() error {
	if p.supervisor == nil || !p.supervisor.process.hasArrived() {
		return nil
	}
	process, err := p.supervisor.process.get(context.Background(), 0)
	if err == nil && process.silent.Load() {
		return fmt.Errorf("the process of plugin %s does not answer, and may be frozen", p.Name)
	}
	return err
}
