package core

import (
	"context"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/listener"
)

// runningTask is a task's schedule in progress.
type runningTask struct {
	fingerprint config.Fingerprint
	// stop is nil once the schedule has been stopped. done is closed when its last run has ended too.
	stop context.CancelFunc
	done chan struct{}
}

// runTasks starts the tasks that are new or changed, and stops those that are gone. One that has not
// changed keeps its place in its schedule. The caller holds changing.
func (r *Runner) runTasks(tasks []*listener.Task) {
	wanted := map[string]config.Fingerprint{}
	for _, t := range tasks {
		wanted[t.Name] = t.Fingerprint
	}
	for name, running := range r.tasks {
		if running.stop != nil && running.fingerprint != wanted[name] {
			running.stop()
			running.stop = nil
		}
		if running.stop == nil && running.hasEnded() {
			delete(r.tasks, name)
		}
	}
	for _, t := range tasks {
		previous := r.tasks[t.Name]
		if previous == nil || previous.stop == nil {
			r.tasks[t.Name] = r.startTask(t, previous)
		}
	}
}

func (t *runningTask) hasEnded() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// startTask first waits for the last run of a previous version, if there is one, since runs never overlap.
func (r *Runner) startTask(t *listener.Task, previous *runningTask) *runningTask {
	ctx, stop := context.WithCancel(r.running)
	running := &runningTask{fingerprint: t.Fingerprint, stop: stop, done: make(chan struct{})}
	r.background.Go(func() {
		defer close(running.done)
		if previous != nil {
			<-previous.done
		}
		t.Repeat(ctx, func() {
			g := r.enter()
			defer g.users.Done()
			t.Inject(r.flows, g.handler.Env, &g.set.Services)
		})
	})
	return running
}

// awaitBackground lets the tasks and requests in progress finish until ctx ends.
func (r *Runner) awaitBackground(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		r.background.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}
