package endpoint

import (
	"strconv"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/tracing"
)

// endSend ends the span of a request that got a reply or a fault.
func endSend(span *tracing.Span, reply *flow.Reply, fault *flow.Fault) {
	switch {
	case span == nil:
	case fault == nil:
		span.EndSend(reply.Status)
	case fault.Reply != nil:
		span.Fail(strconv.Itoa(fault.Reply.Status), "")
		span.EndSend(fault.Reply.Status)
	default:
		span.Fail(strconv.Itoa(fault.Code), fault.Err.Error())
		span.EndSend(0)
	}
}
