package core

import (
	"context"

	"github.com/esb/esb/core/internal/task"
)

// runningTask is a task's schedule in progress.
type runningTask struct {
	digest string
	stop   context.CancelFunc
}

// runTasks starts the tasks that are new or changed, and stops those that are gone. One that has not
// changed keeps its place in its schedule. The caller holds changing, or is the start.
func (s *Server) runTasks(tasks []*task.Task) {
	old := s.tasks
	s.tasks = map[string]runningTask{}
	for _, t := range tasks {
		if running, ok := old[t.Name]; ok && running.digest == t.Digest {
			s.tasks[t.Name] = running
			delete(old, t.Name)
			continue
		}
		ctx, stop := context.WithCancel(s.operating)
		s.tasks[t.Name] = runningTask{t.Digest, stop}
		s.background.Go(func() {
			t.Repeat(ctx, func() {
				g := s.enter()
				defer g.users.Done()
				t.Inject(s.flows, g.handler.Env, &g.set.Services)
			})
		})
	}
	for _, gone := range old {
		gone.stop()
	}
}

// awaitBackground lets the tasks and requests in progress finish until ctx ends.
func (s *Server) awaitBackground(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		s.background.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}
