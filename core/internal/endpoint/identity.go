package endpoint

import (
	"net/http"

	"github.com/esb/esb/core/internal/flow"
)

// transport returns the way out for the endpoint's requests in a flow.
func (l *leaf) transport(env *flow.Env) http.RoundTripper {
	return env.Transport
}
