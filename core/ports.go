package core

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"

	"github.com/esb/esb/core/internal/listener"
)

// listen opens the ports that the flags name.
func (r *Runner) listen(settings Settings, secure, adminSecure *tls.Config) error {
	for _, want := range []struct {
		name, address string
		secure        *tls.Config
		callers       *listener.Callers
	}{
		{"http", settings.HTTP, nil, r.limits.callers},
		{"https", settings.HTTPS, secure, r.limits.callers},
		{"admin", settings.Admin, adminSecure, r.limits.admin},
	} {
		if want.address == "" {
			continue
		}
		port, err := listener.Listen(want.name, "--"+want.name, want.address, want.secure, want.callers, r.logger)
		switch {
		case err != nil:
			return err
		case want.name == "admin":
			r.admin = port
			if at, err := netip.ParseAddrPort(port.Addr()); err == nil && !at.Addr().IsLoopback() && adminSecure == nil {
				r.logger.Warn("the admin listener can be reached from other machines without TLS, so its token and messages can be overheard; set --admin-tls-cert and --admin-tls-key", "admin", port.Addr())
			}
		default:
			port.AskForCertificates(func() bool { return r.look().set.Services.NeedsCertificates() })
			r.ports = append(r.ports, port)
		}
	}
	return nil
}

// inboundPort is the port of an HTTP inbound endpoint.
type inboundPort struct {
	*listener.Port
	number int
	secure bool
}

// openInbounds opens the ports that some inbound endpoints lack, all or none. They share the host of --http.
func (r *Runner) openInbounds(wanted []*listener.Inbound) (opened []inboundPort, err error) {
	host, _, _ := net.SplitHostPort(cmp.Or(r.settings.HTTP, r.settings.HTTPS, "127.0.0.1:0"))
	for _, in := range wanted {
		var secure *tls.Config
		var port *listener.Port
		switch i := slices.IndexFunc(r.inbounds, func(p inboundPort) bool { return p.number == in.Port }); {
		case i >= 0 && r.inbounds[i].secure == in.Secure:
			continue
		case i >= 0:
			err = errors.New("its port cannot change between HTTP and HTTPS while esb runs; restart esb")
		case in.Secure && r.secure == nil:
			err = badSetting("it needs --https, --tls-cert and --tls-key")
		default:
			if in.Secure {
				secure = r.secure
			}
			port, err = listener.Listen(in.Name, "inbound.http.port", net.JoinHostPort(host, strconv.Itoa(in.Port)), secure, r.limits.callers, r.logger)
		}
		if err != nil {
			closeUnused(opened)
			return nil, fmt.Errorf("inbound endpoint %q: %w", in.Name, err)
		}
		opened = append(opened, inboundPort{port, in.Port, in.Secure})
	}
	return opened, nil
}

func closeUnused(ports []inboundPort) {
	for _, port := range ports {
		port.Close(context.Background())
	}
}

// serveInbounds serves the ports that were opened, and closes those that are no longer wanted.
func (r *Runner) serveInbounds(opened []inboundPort, wanted []*listener.Inbound) {
	r.inbounds = slices.DeleteFunc(r.inbounds, func(port inboundPort) bool {
		gone := !slices.ContainsFunc(wanted, func(in *listener.Inbound) bool { return in.Port == port.number })
		if gone {
			port.Refuse()
			r.background.Go(func() { port.Close(r.flows) })
		}
		return gone
	})
	for _, port := range opened {
		port.Recorder = r.requests
		port.AskForCertificates(func() bool { return r.look().set.Services.InboundNeedsCertificates(port.number) })
		port.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			g := r.enter()
			defer g.users.Done()
			g.handler.ServeInbound(port.number, w, req)
		}), r.fail)
		r.logger.Info("inbound endpoint listens", "address", port.Addr())
	}
	r.inbounds = append(r.inbounds, opened...)
}
