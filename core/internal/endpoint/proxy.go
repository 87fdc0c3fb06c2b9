package endpoint

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/esb/esb/internal/credential"
)

// Proxy is the setting --proxy: which forward proxy, if any, leads to a backend. Nil stands for none.
type Proxy struct {
	// plain is for http:// backends and secure for https:// ones. Either may be nil.
	plain, secure *proxyServer
	// byEnvironment is set for "env". It returns nil for a backend that is reached directly.
	byEnvironment func(*url.URL) (*url.URL, error)
}

// proxyServer is one forward proxy.
type proxyServer struct {
	// scheme is http, https or socks5.
	scheme, address string
	// user is nil, and authorization empty, for a proxy that takes no password.
	user          *url.Userinfo
	authorization string
}

// String leaves out the user and the password.
func (s *proxyServer) String() string {
	if s == nil {
		return "none"
	}
	return s.scheme + "://" + s.address
}

// ParseProxy reads a proxy's URL, or "env". It returns nil for an empty text. An error never quotes
// the text, which may hold a password.
func ParseProxy(text string) (*Proxy, error) {
	if text == "" {
		return nil, nil
	}
	if strings.EqualFold(text, "env") {
		return proxyFromEnvironment()
	}
	server, err := parseProxyServer(text)
	if err != nil {
		return nil, err
	}
	return &Proxy{plain: server, secure: server}, nil
}

// proxyFromEnvironment parses the addresses itself, since httpproxy takes a bad one for none.
func proxyFromEnvironment() (*Proxy, error) {
	variables := httpproxy.FromEnvironment()
	plain, plainErr := parseProxyVariable("HTTP_PROXY", variables.HTTPProxy)
	secure, secureErr := parseProxyVariable("HTTPS_PROXY", variables.HTTPSProxy)
	err := errors.Join(plainErr, secureErr)
	if err != nil {
		return nil, err
	}
	// httpproxy is asked only whether a backend is exempt, so any address serves here.
	exemptions := httpproxy.Config{HTTPProxy: "http://proxy", HTTPSProxy: "http://proxy", NoProxy: variables.NoProxy}
	return &Proxy{plain: plain, secure: secure, byEnvironment: exemptions.ProxyFunc()}, nil
}

func parseProxyVariable(name, text string) (*proxyServer, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	server, err := parseProxyServer(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return server, nil
}

var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080"}

var errProxyURL = errors.New("write a URL such as http://proxy:3128 or socks5://user:password@proxy:1080, " +
	"with no path, and with %-escapes for the special characters of a password")

func parseProxyServer(text string) (*proxyServer, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || strings.ContainsAny(text, "?#") {
		return nil, errProxyURL
	}
	if u.Scheme == "socks5h" {
		u.Scheme = "socks5" // The proxy looks names up under either name.
	}
	if proxyPorts[u.Scheme] == "" {
		return nil, errors.New("a proxy's URL starts with http://, https:// or socks5://")
	}
	port := cmp.Or(u.Port(), proxyPorts[u.Scheme])
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return nil, errors.New("a proxy's port is from 1 to 65535")
	}
	server := &proxyServer{scheme: u.Scheme, address: net.JoinHostPort(u.Hostname(), port), user: u.User}
	if u.User != nil {
		password, _ := u.User.Password()
		encoded := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		server.authorization = "Basic " + encoded
		_, escaped, _ := strings.Cut(u.User.String(), ":")
		credential.Remember(password)
		credential.Remember(escaped)
		credential.Remember(encoded)
	}
	return server, nil
}

// Describe names the proxies for http:// and for https:// backends, without their passwords.
func (p *Proxy) Describe() (plain, secure string) { return p.plain.String(), p.secure.String() }

// serverFor returns nil for a backend that is reached directly.
func (p *Proxy) serverFor(backend *url.URL) *proxyServer {
	if p == nil {
		return nil
	}
	if p.byEnvironment != nil {
		chosen, _ := p.byEnvironment(backend) // It fails only in a CGI program.
		if chosen == nil {
			return nil
		}
	}
	if backend.Scheme == "https" {
		return p.secure
	}
	return p.plain
}
