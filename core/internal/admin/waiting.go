package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/delivery/scheduler"
)

// deferredTimeout is short, since a processor's state matters most when its store does not answer.
const deferredTimeout = time.Second

// deferred is what waits for a processor outside its memory.
type deferred struct {
	// counted is false if the store did not say.
	counted  bool
	messages int64
	nextDue  time.Time
}

func (p Processor) countDeferred(ctx context.Context) deferred {
	if p.Deferred == nil {
		return deferred{counted: true}
	}
	ctx, cancel := context.WithTimeout(ctx, deferredTimeout)
	defer cancel()
	depth, err := p.Deferred(ctx)
	if err != nil {
		return deferred{}
	}
	return deferred{counted: true, messages: depth.Deferred, nextDue: depth.NextDue}
}

// waits is what a processor waits for, whether it holds the messages or has deferred them.
type waits struct {
	retrying    int64
	nextAttempt time.Time
	waiting     scheduler.Waiting
}

func waitsOf(s delivery.Status, d deferred) waits {
	w := waits{retrying: int64(s.Retrying) + d.messages, nextAttempt: s.NextAttempt, waiting: s.Waiting}
	if d.nextDue.IsZero() {
		return w
	}
	if w.nextAttempt.IsZero() || d.nextDue.Before(w.nextAttempt) {
		w.nextAttempt = d.nextDue
	}
	// The loop knows nothing of a deferred message until it is due.
	idle := s.State == delivery.Active && s.Waiting.For == "" && s.InFlight == 0
	if idle && d.nextDue.After(time.Now()) {
		detail := fmt.Sprintf("%d messages are deferred", d.messages)
		if d.messages == 1 {
			detail = "1 message is deferred"
		}
		w.waiting = scheduler.Waiting{For: scheduler.ForRetry, Detail: detail, Until: d.nextDue}
	}
	return w
}
