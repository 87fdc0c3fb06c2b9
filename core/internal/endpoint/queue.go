package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// queueAddress matches SCHEME:/DESTINATION, which unlike a URL has no host.
var queueAddress = regexp.MustCompile(`^(?i)[a-z][a-z0-9]*:/($|[^/])`)

func (b Builder) buildQueue(l *leaf, uri config.Value, e *config.Element) flow.Endpoint {
	switch scheme, _, _ := strings.Cut(strings.ToLower(uri.Trimmed()), ":"); {
	case scheme == "http" || scheme == "https":
		checkURL(uri, uri.Trimmed())
	case placeholder.MatchString(uri.Raw):
		uri.Unsupported("a %s address cannot hold ${…}; write an endpoint for each destination, and choose one with key-expression", scheme)
	case l.identity != nil:
		uri.Invalid("<tls> is for https:// addresses; remove it, and set up TLS for a %s address in the broker's own parameters", scheme)
	case l.format == "get":
		e.Attr("format").Invalid(`format="get" makes an HTTP query, which a %s address cannot carry; remove it`, scheme)
	case l.addressing != "":
		uri.Unsupported("WS-Addressing is not supported on a %s address; remove <enableAddressing>", scheme)
	default:
		l.sink = b.Sink(uri, e)
	}
	return l
}

// enqueue hands a message to a broker, whose confirmation counts as a 202.
func (l *leaf) enqueue(ctx context.Context, mc *flow.Context, call flow.Call, watched bool) (*flow.Reply, error) {
	if !call.Discard {
		return nil, fmt.Errorf("%s: esb waits for no reply from a broker; set the property OUT_ONLY to true", l.label)
	}
	r, err := mc.RecordForBroker(call, formatTypes[l.format])
	timeout, timeoutErr := l.timeoutFor(mc)
	if err = errors.Join(err, timeoutErr); err != nil {
		f := flow.AsFault(err)
		f.Err = fmt.Errorf("%s: %w", l.label, f.Err)
		return nil, f
	}
	remove := func(name string) {
		r.Headers = slices.DeleteFunc(r.Headers, func(h sdk.Header) bool { return strings.EqualFold(h.Name, name) })
	}
	remove("Set-Cookie")
	if !keepsID(mc) {
		remove(flow.IDHeader)
		r.Headers = append(r.Headers, sdk.Header{Name: message.Spell(flow.IDHeader), Value: r.ID})
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	span := mc.Env.Tracer.StartPublish(ctx, l.sink.Address, r)
	err = l.sink.send(bounded, r)
	span.EndWrite(err)
	if err == nil {
		if watched {
			l.suspension.succeeded()
		}
		reply := &flow.Reply{Status: http.StatusAccepted, Header: http.Header{}}
		l.observe(ctx, began, reply, nil)
		return reply, nil
	}
	fault := flow.Faultf(flow.CodeSendFailed, "%s: %w", l.label, err)
	if bounded.Err() != nil {
		fault.Code, fault.SkipsHandlers = flow.CodeTimeout, l.discard
	} else if errors.Is(err, sdk.ErrUnavailable) {
		fault.Code = flow.CodeConnectFailed
	}
	l.observe(ctx, began, nil, fault)
	fault.Unanswered = fault.Code == flow.CodeTimeout
	fault.Unreachable = fault.Code != flow.CodeSendFailed
	if fault.Final = l.isFinal(fault.Code); watched && ctx.Err() == nil {
		l.suspension.failed(fault.Code)
	}
	return nil, fault
}
