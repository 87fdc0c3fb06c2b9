package listener

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/tracing"
)

// nameSpan names a request's span after the service that it has reached, if any.
func nameSpan(span *tracing.Span, r *http.Request, s service, m *message.Message) {
	if span == nil || s.front.name == "" {
		return
	}
	var route string
	switch s.front.kind {
	case flow.KindProxy:
		route = "/services/" + s.front.name
	case flow.KindAPI:
		route = m.Text(message.Default, message.APIContext)
		if s.pattern != "" {
			route = strings.TrimSuffix(route, "/") + "/" + strings.TrimPrefix(s.pattern, "/")
		}
	}
	span.Route(r, s.front.name, route)
}

// endSpan is deferred, so it also meets a request that has panicked, which has no status.
func endSpan(span *tracing.Span, rec *recording) {
	span.EndRequest(cmp.Or(rec.ShownStatus(), http.StatusInternalServerError), rec.ID)
}
