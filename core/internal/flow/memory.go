package flow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/units"
)

// A flow has one claim on memory, and each branch a part of it. Whatever a step builds is taken
// first, and after the step the claim is trimmed to the size of the message. What lives on outside
// the message, such as a loop's results or the answer, is pinned.
//
// A fault that wraps [budget.ErrBusy] says nothing of the message, so no handler may drop or park
// the message for it. It ends the flow, whose starter tries again or tells its caller to.

// branchOverhead stands for the goroutine of a branch, and its copy of the headers and properties.
const branchOverhead = 8 << 10

// ReadReply reads the body of a backend's reply, whose length may be -1. After an error it returns
// what it has read.
func (mc *Context) ReadReply(ctx context.Context, body io.Reader, length int64) ([]byte, error) {
	reply, err := mc.Memory().ReadReply(ctx, body, length)
	if err != nil {
		mc.run.noteEffect()
	}
	switch {
	case errors.Is(err, budget.ErrLongBody):
		err = fmt.Errorf("the reply is larger than --max-body (%s)", units.Size(mc.MaxBody))
	case errors.Is(err, budget.ErrTooLarge):
		// Its text only, since a 413 would blame the caller's request.
		err = errors.New(err.Error())
	}
	return reply, err
}

// noteEffect is called once a store or a backend may have acted on the flow's message.
func (r *run) noteEffect() {
	if !r.hadEffect.Swap(true) {
		r.Memory.Favour()
	}
}

// NoteFailedSend is for an endpoint that hides a failed send from the flow, by trying another. The
// first backend may have acted on the message all the same.
func (mc *Context) NoteFailedSend() { mc.run.noteEffect() }

// keepToEnd has some of the message's bytes counted until the flow's outcome is released.
func (mc *Context) keepToEnd(bytes int64) { mc.Memory().PinTo(mc.run.Memory, bytes) }

// Shortage is why a flow failed for lack of esb's own resources.
type Shortage struct {
	// Needed is the memory that the flow would have held, or 0 if it lacked something else.
	Needed int64
	// HadEffect says that to run the flow again would repeat a store or a send.
	HadEffect bool
}

// ShortageOf returns nil unless err wraps [budget.ErrBusy].
func ShortageOf(err error) *Shortage {
	if !errors.Is(err, budget.ErrBusy) {
		return nil
	}
	var s Shortage
	if limit, is := errors.AsType[*budget.LimitError](err); is {
		s.Needed = limit.Needed
	}
	return &s
}

const (
	// maxFreeRepeats is how often shortages may repeat one message's hand-offs. Later ones are
	// failures like any other, so the limit on attempts applies.
	maxFreeRepeats = 3

	firstBusyPause = 20 * time.Millisecond
	maxBusyPause   = time.Second
	// maxPatience bounds [Env.RunPatiently].
	maxPatience = 30 * time.Second
)

// Retry is the shortages that one message has met. The zero value has met none.
type Retry struct {
	// Reserve is for [Start.Reserve]. Without it, large flows could refuse each other half way for ever.
	Reserve int64

	pause   time.Duration
	repeats int
}

// After reports whether the message is to be tried again at no cost after a shortage, which may be
// nil, and how long to pause first.
func (r *Retry) After(s *Shortage) (pause time.Duration, free bool) {
	if s == nil {
		return 0, false
	}
	r.Reserve = max(r.Reserve, s.Needed)
	if s.HadEffect {
		// The flow had not come to its end, and may need more yet.
		r.Reserve = max(r.Reserve, 2*s.Needed)
		r.repeats++
		if r.repeats > maxFreeRepeats {
			return 0, false
		}
	}
	r.pause = min(max(2*r.pause, firstBusyPause), maxBusyPause)
	return r.pause/2 + rand.N(r.pause/2), true //nolint:gosec // only spreads the tries out
}

// RunPatiently is [Env.Run] for a flow that nobody else would try again. After a shortage it runs
// the flow once more, for a bounded time, and holds no claim while it pauses.
func (e *Env) RunPatiently(ctx context.Context, start Start) Outcome {
	original := start.Message
	deadline := time.Now().Add(maxPatience)
	var retry Retry
	for {
		start.Message = original.Restart()
		start.Reserve = retry.Reserve
		outcome := e.Run(ctx, start)
		pause, free := retry.After(outcome.Shortage)
		if !free || time.Now().After(deadline) {
			return outcome
		}
		outcome.Release()
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return outcome
		}
	}
}
