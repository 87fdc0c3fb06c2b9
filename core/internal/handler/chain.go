package handler

import (
	"cmp"
	"net/http"

	"github.com/esb/esb/core/internal/config"
)

// Chain is the handlers of one proxy or API.
type Chain struct {
	config.Pos
	steps []step
	// certificate is the place of a handler that needs a client certificate, or zero.
	certificate config.Pos
}

type step struct {
	Handler
	class string
	// at is the handler's place, by which the log limits its lines.
	at string
}

// Check runs the handlers in order, up to the first that refuses. The caller keeps the first name that
// a handler gives it.
func (c *Chain) Check(r *Request) *Refusal {
	for _, s := range c.steps {
		named := r.Caller
		refusal := s.check(r)
		if refusal != nil {
			r.Caller = named
			refused := *refusal // A handler may return the same one to all.
			refused.Class = s.class
			refused.At = s.at
			return &refused
		}
		r.Caller = cmp.Or(named, r.Caller)
	}
	return nil
}

// check also refuses a name, from a token or a plugin, that is unfit for stores and logs.
func (s step) check(r *Request) *Refusal {
	refusal := s.Check(r)
	if refusal != nil {
		return refusal
	}
	err := checkName(r.Caller)
	if err != nil {
		return &Refusal{Status: http.StatusForbidden, Reason: err.Error()}
	}
	return nil
}

// NeedsCertificate reports whether a caller must send a client certificate. The chain may be nil.
func (c *Chain) NeedsCertificate() bool { return c != nil && !c.certificate.IsZero() }

// ReportNoTLS is for a chain whose service no caller can reach over TLS.
func (c *Chain) ReportNoTLS(advice string) {
	if c.NeedsCertificate() {
		c.certificate.Invalid("no caller can send a certificate, since the service is not offered over HTTPS; %s", advice)
	}
}
