package core

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"

	"github.com/esb/esb/core/internal/listener"
)

// inboundPort is the port of an HTTP inbound endpoint.
type inboundPort struct {
	*listener.Port
	number int
	secure bool
}

// openInbounds opens the ports that some inbound endpoints lack, all or none. They share the host of --http.
func (s *Server) openInbounds(wanted []*listener.Inbound) (opened []inboundPort, err error) {
	host, _, _ := net.SplitHostPort(cmp.Or(s.settings.HTTP, s.settings.HTTPS, "127.0.0.1:0"))
	for _, in := range wanted {
		var secure *tls.Config
		var port *listener.Port
		switch i := slices.IndexFunc(s.inbounds, func(p inboundPort) bool { return p.number == in.Port }); {
		case i >= 0 && s.inbounds[i].secure == in.Secure:
			continue
		case i >= 0:
			err = errors.New("its port cannot change between HTTP and HTTPS while esb runs; restart esb")
		case in.Secure && s.secure == nil:
			err = badSetting("it needs --https, --tls-cert and --tls-key")
		default:
			if in.Secure {
				secure = s.secure
			}
			port, err = listener.Listen(in.Name, "inbound.http.port", net.JoinHostPort(host, strconv.Itoa(in.Port)), secure, s.logger)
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
func (s *Server) serveInbounds(opened []inboundPort, wanted []*listener.Inbound) {
	s.inbounds = slices.DeleteFunc(s.inbounds, func(port inboundPort) bool {
		gone := !slices.ContainsFunc(wanted, func(in *listener.Inbound) bool { return in.Port == port.number })
		if gone {
			port.Refuse()
			s.background.Go(func() { port.Close(s.flows) })
		}
		return gone
	})
	for _, port := range opened {
		port.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			g := s.enter()
			defer g.users.Done()
			g.handler.ServeInbound(port.number, w, r)
		}), s.fail)
		s.logger.Info("inbound endpoint listens", "address", port.Addr())
	}
	s.inbounds = append(s.inbounds, opened...)
}
