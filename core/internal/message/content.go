package message

import (
	"github.com/beevik/etree"

	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// WithContent returns the XML body that the message has once elements are all its content. SOAP
// stays SOAP, with its headers, unless the one element is an envelope itself.
func (m *Message) WithContent(elements []*etree.Element) (payload.Payload, error) {
	if err := xmltree.TakeCopies(m.Memory(), elements...); err != nil {
		return payload.Payload{}, err
	}
	header := m.Payload.SideHeader()
	if m.Payload.Kind().IsSOAP() {
		// A body that does not parse has no headers to keep, and can still be replaced.
		if old := m.Payload.EnvelopeIfAny(); old != nil && payload.Header(old) != nil {
			blocks := payload.Header(old).ChildElements()
			if err := xmltree.TakeText(m.Memory(), blocks...); err != nil {
				return payload.Payload{}, err
			}
			header = xmltree.String(blocks...)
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
		return p, nil
	}
	// The header is parsed, and then copied.
	if err := m.Memory().Take(payload.EnvelopeSize + 2*payload.ElementsSize(header)); err != nil {
		return payload.Payload{}, err
	}
	envelope := payload.NewEnvelope(kind)
	if header != "" {
		xmltree.Append(payload.NeedHeader(envelope), xmltree.Markup(header)...)
	}
	xmltree.Append(payload.Body(envelope), elements...)
	return payload.OfEnvelope(kind, envelope), nil
}
