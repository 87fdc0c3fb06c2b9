//go:build !wasip1

package sdk

import (
	"errors"
	"sync"
	"time"

	"github.com/esb/esb/plugins/protocol"
)

func wireError(err error) *protocol.Error {
	if err == nil {
		return nil
	}
	wire := &protocol.Error{
		Text:        []byte(err.Error()),
		Full:        errors.Is(err, ErrFull),
		Unavailable: errors.Is(err, ErrUnavailable),
		NotFound:    errors.Is(err, ErrNotFound),
		Hidden:      errors.Is(err, ErrHidden),
	}
	repeat, isRepeat := errors.AsType[*RepeatError](err)
	if isRepeat {
		wire.Repeat = true
		wire.Note = repeat.Note
	}
	tooLarge, isTooLarge := errors.AsType[*TooLargeError](err)
	if isTooLarge {
		wire.TooLarge = true
		wire.Limit = tooLarge.Limit
	}
	return wire
}

func paramsOf(wire map[string][]byte) Params {
	params := make(Params, len(wire))
	for name, value := range wire {
		params[name] = string(value)
	}
	return params
}

func wireRecord(r *Record) ([]byte, error) {
	if r == nil {
		return nil, errors.New("the store returned a nil record")
	}
	return r.MarshalBinary()
}

func wirePlan(p Plan) *protocol.Plan {
	return &protocol.Plan{
		Workers: int64(p.Workers), Interval: int64(p.Interval), Cron: []byte(p.Cron),
		Drain: p.Drain, Pause: int64(p.Pause), First: wireDecision(p.First),
		Batch: int64(p.Batch), BatchWait: int64(p.BatchWait),
	}
}

func wireDecision(d Decision) *protocol.Decision {
	wire := &protocol.Decision{
		Action: []byte(d.Action), Target: []byte(d.Target), Reason: []byte(d.Reason), Delay: int64(d.Delay),
		ReplySequence: []byte(d.ReplySequence), FaultSequence: []byte(d.FaultSequence), Exhausted: d.Exhausted,
		Deferred: d.Deferred,
	}
	for _, status := range d.Accepted {
		wire.Accepted = append(wire.Accepted, int64(status))
	}
	return wire
}

func outcomeOf(wire *protocol.Delivery_Outcome) Outcome {
	outcome := Outcome{
		Action:     Action(wire.GetAction()),
		Code:       FailureCode(wire.GetCode()),
		Status:     int(wire.GetStatus()),
		Error:      string(wire.GetError()),
		RetryAfter: time.Duration(wire.GetRetryAfter()),
		Reply:      wire.GetReply(),
	}
	if len(wire.GetHeaders()) > 0 {
		outcome.Header = Headers{}
	}
	for _, h := range wire.GetHeaders() {
		name := string(h.Name)
		outcome.Header[name] = append(outcome.Header[name], string(h.Value))
	}
	return outcome
}

// sharedSend lets many goroutines send on one stream. It returns no error, since a failed send
// ends the stream and its reader with it.
func sharedSend[T any](send func(T) error) func(T) {
	var mu sync.Mutex
	return func(message T) {
		mu.Lock()
		defer mu.Unlock()
		_ = send(message)
	}
}
