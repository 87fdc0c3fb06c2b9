package message

import (
	"github.com/beevik/etree"

	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// WithContent returns the XML body that the message has once elements are all its content. SOAP
// stays SOAP, with its headers, unless the one element is an envelope itself.
func (m *Message) WithContent(elements []*etree.Element) payload.Payload {
	header := m.Payload.SideHeader()
	if m.Payload.Kind().IsSOAP() {
		// A body that does not parse has no headers to keep, and can still be replaced.
		if old, err := m.Payload.Envelope(); err == nil && payload.Header(old) != nil {
			header = xmltree.String(payload.Header(old).ChildElements()...)
		}
	}
	kind := m.Payload.Kind()
	if !kind.IsSOAP() {
		kind = payload.XML
	}
	if len(elements) == 1 && payload.IsEnvelope(elements[0]) {
		if payload.KindOf(m.Header.Get("Content-Type")).IsSOAP() {
			kind = payload.VersionOf(elements[0])
		}
		p := payload.OfEnvelope(kind, payload.Document(elements[0]))
		p.Enveloped = true
		return p
	}
	envelope := payload.NewEnvelope(kind)
	if header != "" {
		xmltree.Append(payload.NeedHeader(envelope), xmltree.Markup(header)...)
	}
	xmltree.Append(payload.Body(envelope), elements...)
	return payload.OfEnvelope(kind, envelope)
}
