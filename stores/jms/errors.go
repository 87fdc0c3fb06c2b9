package jms

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/jms/internal/openwire"
)

// recordTooLarge is how Artemis refuses a message whose properties do not fit a journal record. A body may have any size.
var recordTooLarge = regexp.MustCompile(`AMQ149005: .* size of (\d+) bytes`)

func isException(err error, class string) bool {
	e, ok := errors.AsType[*openwire.Exception](err)
	return ok && strings.HasSuffix(e.Class, class)
}

// classify tells a broker that is away or full from one that refuses this message, and says what to change.
func (o *openWire) classify(err error) error {
	if err == nil {
		return nil
	}
	if frame, ok := errors.AsType[*openwire.TooLargeError](err); ok {
		return fmt.Errorf("%w, the wireFormat.maxFrameSize of its connector: it takes %d", &sdk.TooLargeError{Limit: int64(frame.Limit)}, frame.Size)
	}
	if match := recordTooLarge.FindStringSubmatch(err.Error()); match != nil {
		limit, _ := strconv.ParseInt(match[1], 10, 64) // 0 says that it is not known.
		return fmt.Errorf("%w for headers and properties, which is Artemis's journal-buffer-size", &sdk.TooLargeError{Limit: limit})
	}
	switch {
	case isException(err, "SecurityException"):
		return fmt.Errorf("the broker refused a permission; grant the user %s: %w", o.permissions(), err)
	case isException(err, "ResourceAllocationException"), isException(err, "AddressFullException"):
		return fmt.Errorf("%w: %w", sdk.ErrFull, err)
	case isException(err, "InvalidSelectorException"), isException(err, "InvalidFilterExpressionException"):
		return fmt.Errorf("the broker refused %s: %w", paramSelector, err)
	case isException(err, "InvalidDestinationException"):
		return fmt.Errorf("%w: the broker has no %q, and makes none; create it: %w", sdk.ErrUnavailable, o.name, err)
	}
	return fmt.Errorf("%w: %w", sdk.ErrUnavailable, err)
}

// permissions words all that a link may need, in its broker's terms.
func (o *openWire) permissions() string {
	needs := "read and write, and admin unless it exists"
	if o.conn.IsArtemis() {
		needs = "send, consume and browse, and createAddress and createDurableQueue unless it exists"
	}
	return fmt.Sprintf("what it lacks on %q (esb uses %s)", o.name, needs)
}

// refusals lets the log and `esb store ls` both tell of a refused permission. By itself, core logs only
// a consumer's errors, and lists only a count's.
type refusals struct {
	toSubscribe atomic.Pointer[string]
	toldOfLook  sync.Once
}

// subscribeResult is classify for the result of a subscription.
func (o *openWire) subscribeResult(err error) error {
	err = o.classify(err)
	if isException(err, "SecurityException") {
		o.refusals.toSubscribe.Store(new(err.Error()))
	} else if err == nil {
		o.refusals.toSubscribe.Store(nil)
	}
	return err
}

// depthResult is classify for the result of a count.
func (o *openWire) depthResult(depth sdk.Depth, err error) (sdk.Depth, error) {
	err = o.classify(err)
	if isException(err, "SecurityException") {
		o.refusals.toldOfLook.Do(func() { o.logger.Warn("the queue cannot be counted or browsed; this is said only once", "error", err) })
	}
	if refusal := o.refusals.toSubscribe.Load(); refusal != nil {
		depth.Warning = *refusal
	}
	return depth, err
}
