package host

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

// away is the error of a call that was not made. It takes only the text of its cause, which a
// caller could otherwise mistake for its own context's error.
func away(plugin string, cause error) error {
	return fmt.Errorf("plugin %s is %w: %s", plugin, sdk.ErrUnavailable, cause.Error())
}

// cut is the error of a call that may or may not have taken effect.
func cut(plugin string, cause error) error {
	return away(plugin, fmt.Errorf("the call was cut and its outcome is unknown: %w", cause))
}

// pluginError is an error that a plugin returned.
type pluginError struct{ wire *protocol.Error }

func (e pluginError) Error() string { return string(e.wire.Text) }

func (e pluginError) Is(target error) bool {
	return e.wire.Full && target == sdk.ErrFull ||
		e.wire.Unavailable && target == sdk.ErrUnavailable ||
		e.wire.Unsupported && target == errors.ErrUnsupported ||
		e.wire.Hidden && target == sdk.ErrHidden ||
		e.wire.NotFound && target == sdk.ErrNotFound
}

func (e pluginError) Unwrap() error {
	if e.wire.TooLarge {
		return &sdk.TooLargeError{Limit: e.wire.Limit}
	}
	return nil
}

func errorOf(wire *protocol.Error) error {
	if wire == nil {
		return nil
	}
	if wire.Repeat {
		return &sdk.RepeatError{Note: wire.Note}
	}
	return pluginError{wire}
}

func wireParams(params sdk.Params) map[string][]byte {
	wire := make(map[string][]byte, len(params))
	for name, value := range params {
		wire[name] = []byte(value)
	}
	return wire
}

// recordOf decodes a record, or returns its raw bytes as the body with the error.
func recordOf(wire []byte) (*sdk.Record, error) {
	r := new(sdk.Record)
	if err := r.UnmarshalBinary(wire); err != nil {
		return &sdk.Record{Body: wire}, err
	}
	return r, nil
}

// bodyField is the number of a record's body in esb_plugin.proto.
const bodyField = 8

// recordSharing is recordOf that leaves the body where it is, if that comes last. A search reads every
// body once, and a copy would cost as much.
func recordSharing(wire []byte) (*sdk.Record, error) {
	// The first byte is the format's version, which recordOf checks.
	for at := 1; at < len(wire); {
		number, kind, size := protowire.ConsumeField(wire[at:])
		if size < 0 {
			break
		}
		if number != bodyField || kind != protowire.BytesType || at+size < len(wire) {
			at += size
			continue
		}
		r, err := recordOf(wire[:at])
		if err != nil {
			break
		}
		_, _, tagSize := protowire.ConsumeTag(wire[at:])
		r.Body, _ = protowire.ConsumeBytes(wire[at+tagSize:])
		return r, nil
	}
	return recordOf(wire)
}

func planOf(p *protocol.Plan) sdk.Plan {
	return sdk.Plan{
		Workers: int(p.GetWorkers()), Interval: time.Duration(p.GetInterval()), Cron: string(p.GetCron()),
		Drain: p.GetDrain(), Pause: time.Duration(p.GetPause()), First: decisionOf(p.GetFirst()),
		Batch: int(p.GetBatch()), BatchWait: time.Duration(p.GetBatchWait()),
	}
}

func decisionOf(d *protocol.Decision) sdk.Decision {
	decision := sdk.Decision{
		Action: sdk.Action(d.GetAction()), Target: string(d.GetTarget()), Reason: string(d.GetReason()),
		Delay: time.Duration(d.GetDelay()), Deferred: d.GetDeferred(), Exhausted: d.GetExhausted(),
		ReplySequence: string(d.GetReplySequence()), FaultSequence: string(d.GetFaultSequence()),
	}
	for _, status := range d.GetAccepted() {
		decision.Accepted = append(decision.Accepted, int(status))
	}
	return decision
}

// lost words the error that ended a stream.
func lost(err error) error {
	return fmt.Errorf("the connection to it was lost (%s)", status.Convert(err).Message())
}
