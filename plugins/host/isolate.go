package host

import (
	"context"
	"fmt"
	"sync"

	"github.com/esb/esb/sdk"
)

// All the processors of a plugin share its process, so a message that ends the process at each try
// would stop them all. A message whose decision was cut is therefore a suspect, and its next
// decision is made in a separate process, one message at a time. If that ends too, the cause is known.

// maxSuspects is far above the decisions in flight. It bounds the IDs of messages that never come back.
const maxSuspects = 10_000

// suspects is a set of messages' IDs. It is the plugin's, so it outlasts a processor that is made anew.
type suspects struct {
	mu  sync.Mutex
	ids map[string]bool
}

func (s *suspects) add(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ids == nil || len(s.ids) == maxSuspects {
		s.ids = map[string]bool{}
	}
	s.ids[id] = true
}

func (s *suspects) remove(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.ids, id)
}

func (s *suspects) has(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ids[id]
}

// isolation is a processor's separate process. It lasts while suspects are waiting for it.
type isolation struct {
	supervisor *supervisor
	params     map[string][]byte
	// turn is held while link is used.
	turn chan struct{}
	link *processorLink

	mu      sync.Mutex
	callers int
}

// decide is Decide for a suspect. If the message ends the process, the error is not
// [sdk.ErrUnavailable], since waiting will not help.
func (i *isolation) decide(ctx context.Context, d sdk.Delivery) (sdk.Decision, error) {
	i.enter()
	defer i.leave()
	select {
	case i.turn <- struct{}{}:
	case <-ctx.Done():
		return sdk.Decision{}, ctx.Err()
	}
	defer func() { <-i.turn }()

	err := i.open(ctx)
	if err != nil {
		return sdk.Decision{}, err
	}
	decision, wasCut, err := i.link.decide(ctx, d)
	if ctx.Err() != nil {
		// The call may still be running, and must not end the process during another's turn.
		i.stop()
		return decision, err
	}
	if !wasCut {
		i.supervisor.suspects.remove(d.Message.ID())
		return decision, err
	}
	child := i.link.process.child
	i.stop()
	return sdk.Decision{}, fmt.Errorf("plugin %s cannot decide on this message, even in a process of its own: %w", i.supervisor.Name, child.status)
}

func (i *isolation) enter() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.callers++
}

func (i *isolation) leave() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.callers--
	if i.callers == 0 {
		i.stop()
	}
}

// open starts the process and makes the processor in it, unless they are there.
func (i *isolation) open(ctx context.Context) error {
	if i.link != nil && i.link.life.Err() == nil {
		return nil
	}
	i.stop()
	s := i.supervisor
	p, err := s.start(ctx, s.logger)
	if err != nil {
		return away(s.Name, err)
	}
	l := s.newLink(p, s.logger)
	defer context.AfterFunc(ctx, func() { l.end(context.Cause(ctx)) })()
	i.link, err = openProcessorLink(l, i.params)
	if err != nil {
		p.stop()
	}
	return err
}

func (i *isolation) stop() {
	if i.link != nil {
		i.link.end(errClosed)
		i.link.process.stop()
		i.link = nil
	}
}
