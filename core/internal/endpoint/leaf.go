package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/traffic"
	"github.com/esb/esb/internal/budget"
)

// defaultTimeout is Micro Integrator's global time-out.
const defaultTimeout = 2 * time.Minute

// leaf is an endpoint that sends to one URL.
type leaf struct {
	// name is "" for an endpoint that has none.
	name string
	// label starts the text of a fault. It never holds the URL, whose query may be secret.
	label  string
	locate func(*flow.Context) (*url.URL, error)
	// sink is set, in place of locate, for an address that a plugin sends to.
	sink *Sink
	// identity is nil without <tls>.
	identity *identity
	method   string
	// whole means that the URL has the path and query already, so that no postfix is added.
	whole   bool
	timeout time.Duration
	// timeoutOf, if set, gives each message its own.
	timeoutOf *expr.Expr
	format    string
	// addressing is the namespace of the WS-Addressing headers to add, if any.
	addressing string
	// discard is responseAction="discard": no fault sequence runs for a time-out.
	discard    bool
	suspension *suspension
	// proofs is nil unless the endpoint has <authentication> or <sign>.
	proofs *proofs
	// counts is nil for an address that a WSDL endpoint fetches its WSDL from.
	counts *traffic.Counts
	// These say after which errors a group tries another endpoint.
	onlyRetried, neverRetried []int
}

var refusedOptions = map[string]string{
	"enableSec": "WS-Security needs a gateway in front of the backend; use HTTPS",
	"enableRM":  "use a message store and a forwarding processor for reliable delivery",
}

func (b Builder) buildLeaf(name string, e *config.Element) *leaf {
	l := &leaf{label: "endpoint", timeout: defaultTimeout, suspension: buildSuspension(e)}
	if name != "" {
		l.name = name
		l.label = fmt.Sprintf("endpoint %q", name)
	}
	if timeout := e.Child("timeout"); timeout != nil {
		if duration := timeout.ChildText("duration"); strings.HasPrefix(duration.Trimmed(), "{") {
			l.timeoutOf = expr.Key(duration, timeout)
		} else if d := duration.Duration(0); d > 0 {
			l.timeout = d
		}
		action := timeout.ChildText("responseAction")
		if old := timeout.ChildText("action"); !action.Set {
			action = old
		}
		l.discard = action.OneOf("fault", "fault", "discard", "never", "none") == "discard"
	}
	for option, instead := range refusedOptions {
		for _, child := range e.Children(option) {
			child.Refuse(instead)
		}
	}
	if retry := e.Child("retryConfig"); retry != nil {
		l.onlyRetried, l.neverRetried = codeList(retry.ChildText("enabledErrorCodes"), nil), codeList(retry.ChildText("disabledErrorCodes"), nil)
		if l.onlyRetried != nil && l.neverRetried != nil {
			retry.Invalid("<retryConfig> takes enabledErrorCodes or disabledErrorCodes; remove one")
		}
	}
	l.format = e.Attr("format").OneOf("", "soap11", "soap12", "pox", "get", "rest", "leave-as-is")
	l.addressing = buildAddressing(e)
	l.proofs = b.buildProofs(e)
	if optimize := e.Attr("optimize"); !optimize.Empty() && !optimize.Is("leave-as-is") {
		optimize.Unsupported("MTOM and SwA are not supported; remove optimize to send attachments as they came")
	}
	if encoding := e.Attr("encoding"); !encoding.Empty() {
		encoding.Unsupported("encoding is not supported; remove it to send the body in the encoding that it has")
	}
	return l
}

func (l *leaf) Send(ctx context.Context, mc *flow.Context, call flow.Call) (*flow.Reply, error) {
	watched := (l.suspension.configured || call.Groups > 0) && !call.Attempt
	if watched {
		if left := l.suspension.remaining(); left > 0 {
			l.counts.Count(traffic.Suspended)
			return nil, flow.Unreachablef(flow.CodeSuspended, "%s is suspended for another %s", l.label, left.Round(time.Millisecond))
		}
	}
	if l.sink != nil {
		return l.enqueue(ctx, mc, call, watched)
	}
	request, err := l.prepare(mc, call)
	if err == nil {
		err = l.checkScheme(request.URL)
	}
	if err != nil {
		f := flow.AsFault(err)
		f.Err = fmt.Errorf("%s: %w", l.label, f.Err)
		return nil, f
	}
	neighbours := 0
	if call.Neighbours != nil {
		neighbours = l.withNeighbours(mc, call, request)
	}
	if neighbours > 0 {
		call.Accept = flow.IsSuccess
	}
	forceFault := checksReply(mc)
	call.Discard = call.Discard && !forceFault
	began := time.Now()
	reply, fault := l.sendWithProofs(ctx, mc, request, call)
	l.observe(ctx, began, reply, fault)
	// esb's own lack of files, ports or memory says nothing of the endpoint's health. Nor does a status
	// that only esb calls a fault, that of a one-way message.
	busy := fault != nil && errors.Is(fault, budget.ErrBusy)
	if watched && ctx.Err() == nil && !busy && !isTenantsFault(fault) {
		if fault == nil || fault.Reply != nil && !call.Blocking {
			l.suspension.succeeded()
		} else {
			l.suspension.failed(fault.Code)
		}
	}
	if fault == nil && forceFault {
		fault = soapFault(mc, reply)
	}
	if fault == nil {
		reply.WithoutBody = l.leavesBodyBehind(request.Request)
		reply.LookUp = reply.WithoutBody && isReading(request.Method)
		reply.Converted = formatTypes[l.format] != ""
		reply.Neighbours = neighbours
		return reply, nil
	}
	fault.Neighbours = neighbours
	fault.Err = fmt.Errorf("%s (%s): %w", l.label, request.URL.Host, fault.Err)
	fault.SkipsHandlers = l.discard && fault.Code == flow.CodeTimeout
	fault.Final = busy || l.isFinal(fault.Code)
	if call.Blocking && fault.Reply == nil && fault.Code != flow.CodeNoToken {
		fault.Code = flow.CodeBlockingFailed
	}
	return nil, fault
}

// checksReply reports whether a SOAP fault in the reply fails the send, whatever its status.
func checksReply(mc *flow.Context) bool { return mc.Flag(message.Default, message.ForceSOAPFault) }

func (l *leaf) isFinal(code int) bool {
	return slices.Contains(l.neverRetried, code) || l.onlyRetried != nil && !slices.Contains(l.onlyRetried, code)
}
