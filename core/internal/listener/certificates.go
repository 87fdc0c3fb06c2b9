package listener

import (
	"crypto/tls"
	"slices"
)

// This file decides which TLS ports ask for a client certificate. Only those do that lead to a handler
// which needs one, since a browser that is asked may prompt its user.

// AskForCertificates has a TLS port ask its callers for a certificate whenever wanted says so. It must be
// called before Serve. A caller may send none, and only a handler verifies the one that it sends.
func (p *Port) AskForCertificates(wanted func() bool) {
	if p.secure == nil {
		return
	}
	asking := p.secure.Clone()
	asking.ClientAuth = tls.RequestClientCert
	// A session from before the port began to ask would be resumed, for days, without a certificate.
	asking.SessionTicketsDisabled = true
	p.secure.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if wanted() {
			return asking, nil
		}
		return nil, nil
	}
}

// NeedsCertificates reports whether a service of --https needs a client certificate.
func (s *Services) NeedsCertificates() bool {
	for _, p := range s.proxies {
		if p.handlers.NeedsCertificate() {
			return true
		}
	}
	return s.hasAPIThatNeedsCertificates(ownListeners)
}

// InboundNeedsCertificates is NeedsCertificates for the port of an inbound endpoint.
func (s *Services) InboundNeedsCertificates(port int) bool {
	for _, in := range s.Inbounds {
		if in.Port == port {
			return s.hasAPIThatNeedsCertificates(in.Name) || in.pattern != nil && s.NeedsCertificates()
		}
	}
	return false
}

func (s *Services) hasAPIThatNeedsCertificates(listener string) bool {
	return slices.ContainsFunc(s.apis, func(a *api) bool { return a.handlers.NeedsCertificate() && slices.Contains(a.bound, listener) })
}

// CheckHandlers reports the handlers that no caller can pass, and the tasks that would get round some.
func (s *Services) CheckHandlers(tasks []*Task) {
	const addHTTPS = "add https to its transports"
	for _, p := range s.proxies {
		if !p.schemes.https {
			p.handlers.ReportNoTLS(addHTTPS)
		}
	}
	for _, a := range s.apis {
		switch {
		case !a.schemes.https:
			a.handlers.ReportNoTLS(addHTTPS)
		case !slices.ContainsFunc(a.resources, func(r *resource) bool { return r.schemes.https }):
			a.handlers.ReportNoTLS("give it a resource whose protocol is https")
		case !slices.ContainsFunc(a.bound, s.hasTLS):
			a.handlers.ReportNoTLS("bind it to an inbound endpoint whose protocol is https")
		}
	}
	for _, t := range tasks {
		p := s.proxies[t.proxy]
		if p != nil && p.handlers != nil {
			t.at.Invalid("the proxy %q has handlers, which cannot check a task's message; inject into a sequence that the proxy runs too", p.name)
		}
	}
}

func (s *Services) hasTLS(listener string) bool {
	return listener == ownListeners || slices.ContainsFunc(s.Inbounds, func(in *Inbound) bool { return in.Name == listener && in.Secure })
}
