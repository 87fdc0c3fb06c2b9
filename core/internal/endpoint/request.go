package endpoint

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/units"
)

var formatTypes = map[string]string{
	"soap11": "text/xml; charset=UTF-8", "soap12": "application/soap+xml; charset=UTF-8",
	"pox": "application/xml; charset=UTF-8", "get": payload.Form.MediaType(),
}

// prepared is a request, the bytes of its body, and how long it may take.
type prepared struct {
	*http.Request
	body    []byte
	timeout time.Duration
	// credentials is nil unless the endpoint has proofs. They are added as the request leaves.
	credentials *credentials
}

func (p *prepared) setBody(body []byte) {
	p.body = body
	p.ContentLength, p.Body = int64(len(body)), io.NopCloser(bytes.NewReader(body))
	p.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
}

// prepare makes the request for a message, in the endpoint's format.
func (l *leaf) prepare(mc *flow.Context, call flow.Call) (*prepared, error) {
	if call.Plain {
		l = &leaf{proofs: l.proofs, locate: l.locate, timeout: l.timeout}
	}
	target, err := l.locate(mc)
	if err != nil {
		return nil, err
	}
	contentType := formatTypes[l.format]
	if l.addressing != "" && (payload.KindOf(contentType).IsSOAP() || contentType == "" && (mc.IsSOAP() || mc.HasAttachments())) {
		if mc, err = withAddressing(mc, l.addressing, target, call.ID); err != nil {
			return nil, err
		}
	}
	out, body, err := mc.Outgoing(contentType)
	if err != nil {
		return nil, err
	}
	// With a chosen type, out is a copy. SOAP 1.1 requires the header, even empty.
	if payload.KindOf(cmp.Or(contentType, mc.Text(message.Axis2, message.MessageType))) == payload.SOAP11 && out.Header["Soapaction"] == nil {
		out.Header["Soapaction"] = []string{`""`}
	}
	if !l.whole && (l.method == "" || call.Blocking) && !out.IsSOAP() && !out.HasAttachments() {
		target, err = withPostfix(target, mc.Text(message.Axis2, message.Postfix))
	}
	method := cmp.Or(l.method, mc.Method, http.MethodPost)
	switch {
	case err != nil:
	case l.format == "soap11" || l.format == "soap12":
		method = http.MethodPost
	case l.format == "get" && out.Header["Content-Encoding"] != nil:
		err = errors.New("a compressed body cannot become a query; remove the Content-Encoding header first")
	case l.format == "get":
		target, err = withPostfix(target, "?"+string(body))
		method, body = http.MethodGet, nil
	}
	if err != nil {
		return nil, err
	}
	request := l.request(out, method, target, body)
	request.timeout, err = l.timeoutFor(mc)
	mc.RemoveCallersRange(request.Header)
	id := call.ID
	if l.leavesBodyBehind(request.Request) {
		id = cmp.Or(call.IDWithoutBody, id)
	}
	if !keepsID(mc) {
		request.Header[message.Spell(flow.IDHeader)] = []string{id}
	}
	if mc.Attempt() > 0 {
		request.Header[message.Spell("Esb-Attempt")] = []string{strconv.Itoa(mc.Attempt())}
	}
	if l.proofs != nil && err == nil {
		request.credentials, err = l.proofs.resolve(mc, target, request.Header)
	}
	return request, err
}

// leavesBodyBehind is false for the format "get", which turns the body into the query.
func (l *leaf) leavesBodyBehind(r *http.Request) bool { return r.Body == nil && l.format != "get" }

func isReading(method string) bool { return method == http.MethodGet || method == http.MethodHead }

// keepsID reports whether the configuration has chosen the ESB-Message-Id. An attempt always has esb's own.
func keepsID(mc *flow.Context) bool {
	return mc.Attempt() == 0 && mc.WasSet(flow.IDHeader) && mc.Header[flow.IDHeader] != nil
}

func (l *leaf) timeoutFor(mc *flow.Context) (time.Duration, error) {
	if l.timeoutOf == nil {
		return l.timeout, nil
	}
	text, err := l.timeoutOf.Name(mc.Input)
	if err != nil || text == "" {
		return l.timeout, err
	}
	timeout, err := units.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("the time-out is %.40q: %w", text, err)
	}
	return cmp.Or(timeout, l.timeout), nil
}

func (l *leaf) request(m *message.Message, method string, target *url.URL, body []byte) *prepared {
	r := &prepared{Request: &http.Request{
		Method: method,
		URL:    target,
		Host:   m.Text(message.Axis2, message.HostHeader),
		Header: make(http.Header, len(m.Header)+3),
		Close:  m.Flag(message.Axis2, message.NoKeepAlive),
	}}
	m.WriteHeaders(r.Header)
	TrimValues(r.Header)
	// It came with a backend's reply, and is for the caller alone.
	delete(r.Header, "Set-Cookie")
	omitDefaultUserAgent(r.Header)
	if m.Flag(message.Axis2, message.PostToURI) {
		r.URL = &url.URL{Scheme: target.Scheme, Host: target.Host, Opaque: "//" + target.Host + target.EscapedPath(), RawQuery: target.RawQuery}
	}
	if target.User != nil {
		password, _ := target.User.Password()
		r.SetBasicAuth(target.User.Username(), password)
	}
	// A GET that came with a body keeps it. One that the endpoint made of another request has none.
	if len(body) == 0 || m.Flag(message.Axis2, message.NoEntityBody) || isReading(method) && (l.method != "" || m.Response) {
		if !m.Payload.Empty() {
			message.RemoveDigests(r.Header)
		}
		return r
	}
	r.setBody(body)
	return r
}

// omitDefaultUserAgent keeps net/http from adding its own.
func omitDefaultUserAgent(header http.Header) {
	if header["User-Agent"] == nil {
		header["User-Agent"] = nil
	}
}

// TrimValues removes the space around a header's values. net/http does that only in HTTP/1, though
// in HTTP/2 the other side must refuse such a message (RFC 9113, section 8.2.1).
func TrimValues(header http.Header) {
	for name, values := range header {
		for i, value := range values {
			trimmed := strings.Trim(value, " \t")
			if len(trimmed) < len(value) {
				header[name] = slices.Clone(header[name]) // The message shares the list.
				header[name][i] = trimmed
			}
		}
	}
}
