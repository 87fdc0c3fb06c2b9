package message

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// Read returns bytes as the body that some headers describe, within the message's limits.
func (m *Message) Read(body []byte, header http.Header) payload.Payload {
	p := payload.New(body, header.Get("Content-Type"), header.Get("Content-Encoding"), m.MaxBody)
	p.Memory = m.Memory()
	return p
}

// SetBody makes bytes the body, to be read as the message's headers describe them now.
func (m *Message) SetBody(body []byte) {
	m.setPayload(m.Read(body, m.Header))
	m.IsFault = false
	m.digests = digests{arrived: body}
}

// Arrive is SetBody for the start of a flow.
func (m *Message) Arrive(body []byte) {
	m.SetBody(body)
	if m.ArrivedAs = m.Payload.Kind(); m.ArrivedAs == payload.SOAP11 && !m.IsSOAP() {
		m.ArrivedAs = payload.XML
	}
}

// Replace makes a mediator's work the body. The Content-Type stays if it suits the body's kind.
func (m *Message) Replace(p payload.Payload) {
	was, now := payload.KindOf(m.Header.Get("Content-Type")), p.Kind()
	m.setPayload(p)
	m.IsFault = false
	delete(m.Header, "Content-Encoding")
	m.RemoveProperty(Axis2, NoEntityBody)
	if _, chosen := m.Property(Axis2, MessageType); !chosen && was != now && (was != payload.SOAP11 || now != payload.XML) {
		m.setContentType(now.MediaType())
	}
	m.setCharset("")
}

// Edit lets change work on a copy of the envelope, which expressions see meanwhile. The copy
// becomes the body only if change succeeds, so a message is never half changed.
func (m *Message) Edit(change func(envelope *etree.Element) error) error {
	draft, err := m.Payload.Draft()
	if err != nil {
		return err
	}
	before := m.Payload
	kind := before.Kind()
	m.setPayload(payload.OfEnvelope(kind, draft))
	if err := change(draft); err != nil {
		m.Payload = before
		return err
	}
	// A new value, since a view that was taken meanwhile may be out of date.
	m.setPayload(payload.OfEnvelope(kind, draft))
	m.Payload.Enveloped = before.Enveloped
	return nil
}

// EditHeader changes the SOAP headers. A body with no envelope on the wire keeps its own bytes.
func (m *Message) EditHeader(change func(header *etree.Element)) error {
	if m.HasAttachments() {
		return errAttachments
	}
	draft, err := m.Payload.Draft()
	if err == nil {
		change(payload.NeedHeader(draft))
		m.setPayload(m.Payload.WithHeaderOf(draft))
	}
	return err
}

// setContentType keeps the SOAP action, which each version has in a place of its own.
func (m *Message) setContentType(contentType string) {
	// The body's boundary is part of its type.
	if now := m.Header.Get("Content-Type"); isMultipart(now) && strings.HasPrefix(now, strings.TrimSpace(contentType)) {
		return
	}
	action, was := m.Action(), m.announced()
	m.SetHeader("Content-Type", contentType)
	if now := m.announced(); now.IsSOAP() && action != "" && !strings.Contains(contentType, "action=") && (now != was || now == payload.SOAP12) {
		m.SetAction(action)
	}
}

// setCharset names a charset in the Content-Type. An empty one corrects any that is not UTF-8.
func (m *Message) setCharset(name string) {
	contentType := m.Header.Get("Content-Type")
	if name == "" && !strings.Contains(contentType, ";") {
		return
	}
	mediaType, params, err := payload.ParseMediaType(contentType)
	if err != nil || strings.EqualFold(params["charset"], name) || charset.IsUTF8(name) && charset.IsUTF8(params["charset"]) {
		return
	}
	if params["charset"] = name; name == "" {
		params["charset"] = "UTF-8"
	}
	m.Header.Set("Content-Type", mime.FormatMediaType(mediaType, params))
}

// Outgoing returns the message as it leaves, and its bytes. That is in the given Content-Type, or
// else in that of messageType, or else as it is. The message itself does not change.
func (m *Message) Outgoing(contentType string) (*Message, []byte, error) {
	out, body, err := m.write(contentType)
	if err != nil {
		return nil, nil, err
	}
	return out.withoutStaleDigests(body), body, nil
}

// withOwnHeader returns a copy whose headers can be changed, and nothing else.
func (m *Message) withOwnHeader() *Message {
	out := *m
	out.Header = m.Header.Clone()
	return &out
}

// write is Outgoing, but leaves the digest headers as they are.
func (m *Message) write(contentType string) (*Message, []byte, error) {
	chosen := contentType
	if chosen == "" {
		chosen = m.Text(Axis2, MessageType)
	}
	if own := m.multipartType(); own != "" {
		return m.writeMultipart(own, cmp.Or(chosen, m.Text(Axis2, ContentType)))
	}
	raw, own := m.Payload.Raw()
	arrivedType, arrivedEncoding := m.Payload.Labels()
	encoding := m.Header.Get("Content-Encoding")
	if own && chosen == "" && encoding == arrivedEncoding {
		return m, raw, nil
	}
	to := m.Payload.Kind()
	switch {
	case isMultipart(chosen) && !isMultipart(arrivedType) && to != payload.Text && !m.Payload.Empty():
		return nil, nil, errors.New("esb cannot convert a body to multipart; write its parts as text, with their boundary in messageType")
	case contentType != "" && m.isTypedBinary():
		return nil, nil, fmt.Errorf("esb cannot convert a body of the type %.60q to an endpoint's format; send it with no format", arrivedType)
	case chosen != "":
		to = payload.KindOf(chosen)
	case m.Payload.Enveloped && m.announced().IsSOAP():
		to = m.announced()
	}
	converts, err := m.Payload.Converts(to)
	if err != nil {
		return nil, nil, err
	}
	out := m.withOwnHeader()
	if current := m.Header.Get("Content-Type"); chosen != "" && (current == "" || payload.KindOf(current) != to) {
		out.setContentType(chosen)
	}
	if converts {
		if raw, err = m.Payload.Write(to); err != nil {
			return nil, nil, err
		}
		if out.Header["Content-Type"] == nil && len(raw) > 0 {
			out.setContentType(to.MediaType())
		}
		out.setCharset("")
	} else {
		out.setCharset(m.Payload.Charset())
	}
	raw, err = m.Payload.Encode(raw, !converts, encoding)
	return out, raw, err
}

// isTypedBinary reports whether the body says what it is, and that is nothing that esb reads, such as
// a PDF. A body with no type, or application/octet-stream, may be anything.
func (m *Message) isTypedBinary() bool {
	raw, _ := m.Payload.Raw()
	contentType := strings.ToLower(m.Header.Get("Content-Type"))
	untyped := contentType == "" || strings.HasPrefix(contentType, payload.Binary.MediaType())
	return len(raw) > 0 && !untyped && m.Payload.Kind() == payload.Binary && m.announced() == payload.Binary
}

// PutBack makes a body that was saved earlier the message's again, exactly as it was.
func (m *Message) PutBack(p payload.Payload) {
	m.Replace(p)
	if contentType, encoding := p.Labels(); contentType != "" {
		if m.Header.Set("Content-Type", contentType); encoding != "" {
			m.Header.Set("Content-Encoding", encoding)
		}
	}
}

// The namespaces of WS-Addressing.
const (
	AddressingNamespace    = "http://www.w3.org/2005/08/addressing"
	OldAddressingNamespace = "http://schemas.xmlsoap.org/ws/2004/08/addressing"
)

// IsAddressing reports whether a header block belongs to WS-Addressing.
func IsAddressing(block *etree.Element) bool {
	space := xmltree.Namespace(block, block.Space)
	return space == AddressingNamespace || space == OldAddressingNamespace
}

// Address returns an addressing header such as To or ReplyTo: the one that the configuration gave,
// or else the caller's WS-Addressing header, or else what HTTP has in its place.
func (m *Message) Address(name string) string {
	if v, set := m.Property(Addressing, name); set {
		return v.Text
	}
	if m.IsSOAP() && m.Payload.MayHold("/addressing") {
		// A body that does not parse has no such header. Whoever needs the body says that it is broken.
		envelope := m.Payload.EnvelopeIfAny()
		if block := xmltree.Child(payload.Header(envelope), name); block != nil && IsAddressing(block) {
			return strings.TrimSpace(xmltree.OwnText(block) + xmltree.OwnText(xmltree.Child(block, "Address")))
		}
	}
	switch name {
	case "To":
		return m.To
	case "Action":
		return m.Action()
	case "MessageID":
		return "urn:uuid:" + m.ID
	}
	return ""
}

// callersType is the type of a To address that the configuration has only made from the caller's.
const callersType = "CALLER"

// CallerChoseTo reports whether the host of the To address is the caller's choice.
func (m *Message) CallerChoseTo() bool {
	v, set := m.Property(Addressing, "To")
	return !set || v.Type == callersType
}

// SetTo sets the To address, and says whether its host is the caller's choice.
func (m *Message) SetTo(address string, callers bool) {
	v := Value{Text: address}
	if callers {
		v.Type = callersType
	}
	m.SetProperty(Addressing, "To", v)
}
