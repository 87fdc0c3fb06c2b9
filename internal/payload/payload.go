// Package payload is a message's body: its bytes, the envelope and the JSON that mediators see in
// them, and conversion between formats.
//
// A body is parsed when it is first looked into, and keeps its own bytes until it is replaced. The
// trees that it hands out are never changed, so copies of a [Payload] share them. All that it builds
// is charged to its Memory first.
package payload

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/internal/xmltree"
)

// Kind is the format of a body.
type Kind uint8

// The kinds. XML is plain XML, with no envelope on the wire.
const (
	Binary Kind = iota
	XML
	SOAP11
	SOAP12
	JSON
	Text
	Form
)

var mediaTypes = [...]string{
	Binary: "application/octet-stream", XML: "application/xml", SOAP11: "text/xml", SOAP12: "application/soap+xml",
	JSON: "application/json", Text: "text/plain", Form: "application/x-www-form-urlencoded",
}

// MediaType is the kind's usual one.
func (k Kind) MediaType() string { return mediaTypes[k] }

// IsSOAP reports whether the kind has an envelope on the wire.
func (k Kind) IsSOAP() bool { return k == SOAP11 || k == SOAP12 }

// IsXML reports whether the kind is plain XML or SOAP.
func (k Kind) IsXML() bool { return k == XML || k.IsSOAP() }

// KindOf returns the kind that a Content-Type announces.
func KindOf(contentType string) Kind {
	mediaType, _, _ := strings.Cut(contentType, ";")
	mediaType = strings.ToLower(strings.TrimSpace(mediaType))
	for kind, known := range mediaTypes {
		if mediaType == known {
			return Kind(kind)
		}
	}
	switch {
	case strings.HasSuffix(mediaType, "+xml"):
		return XML
	case strings.HasSuffix(mediaType, "+json"), mediaType == "text/json":
		return JSON
	case strings.HasPrefix(mediaType, "text/"):
		return Text
	}
	return Binary
}

// SyntaxError says that a body is not what its Content-Type announces.
type SyntaxError struct {
	what string
	err  error
}

func (e *SyntaxError) Error() string { return "the body is not " + e.what + ": " + e.err.Error() }

func (e *SyntaxError) Unwrap() error { return e.err }

// unreadable returns the error for a body that could not be read as something. Being busy is no
// fault of the body's.
func unreadable(what string, err error) error {
	switch {
	case errors.Is(err, budget.ErrBusy):
		return err
	case errors.Is(err, budget.ErrTooLarge):
		what = "readable"
	}
	return &SyntaxError{what, err}
}

// Payload is a body. One goroutine uses it at a time; a copy is independent.
type Payload struct {
	// Memory is charged for the trees and the bytes that are made of the body. It may be nil.
	Memory *budget.Claim

	// raw is the bytes, unless made is set. Then the one tree that it was made from is the body.
	raw                   []byte
	made                  bool
	contentType, encoding string
	limit                 int64
	// isUTF8 beats whatever an XML declaration in raw says.
	isUTF8 bool

	// kind is only announced until envelope is set, since XML says for itself whether it is SOAP.
	kind     Kind
	envelope *etree.Element
	json     *jsontree.Value
	// envelopeSize and jsonSize are 0 until Size has measured those trees.
	envelopeSize, jsonSize int64
	// fromJSON says which tree a made body came from.
	fromJSON bool
	// Enveloped marks plain XML that a configuration wrote as a whole envelope. It leaves as one if
	// it comes to be labelled as SOAP.
	Enveloped bool
	// header is SOAP headers that were stored beside a body with no envelope.
	header string
}

// New returns a body as it arrived. It may unpack to at most limit bytes.
func New(raw []byte, contentType, contentEncoding string, limit int64) Payload {
	return Payload{raw: raw, contentType: contentType, encoding: contentEncoding, limit: limit, kind: KindOf(contentType)}
}

// OfText returns a body of plain bytes, which are in UTF-8 if they are text.
func OfText(kind Kind, text []byte) Payload {
	return Payload{raw: text, kind: kind, isUTF8: true}
}

// OfJSON returns a JSON body.
func OfJSON(v *jsontree.Value) Payload {
	return Payload{made: true, fromJSON: true, kind: JSON, json: v}
}

// OfEnvelope returns a body of any kind from its envelope, which must be the root of a document.
func OfEnvelope(kind Kind, envelope *etree.Element) Payload {
	return Payload{made: true, kind: kind, envelope: envelope}
}

// Kind is the body's format, as far as it is known without looking.
func (p *Payload) Kind() Kind { return p.kind }

// Raw returns the body's own bytes, unless it was made from a tree.
func (p *Payload) Raw() ([]byte, bool) { return p.raw, !p.made }

// IsCopyOf reports, without looking into them, whether two bodies have the same bytes or were made
// from the same tree.
func (p *Payload) IsCopyOf(other *Payload) bool {
	switch {
	case p.made != other.made || p.fromJSON != other.fromJSON:
		return false
	case p.fromJSON:
		return p.json == other.json
	case p.made:
		return p.envelope == other.envelope
	}
	return bytes.Equal(p.raw, other.raw)
}

// Labels returns the Content-Type and Content-Encoding that the body's own bytes came with, if any.
func (p *Payload) Labels() (contentType, encoding string) { return p.contentType, p.encoding }

// Empty reports whether there is no body.
func (p *Payload) Empty() bool { return !p.made && len(p.raw) == 0 }

// Charset is the one that the body's own bytes were announced in, or "".
func (p *Payload) Charset() string {
	if !strings.Contains(p.contentType, ";") {
		return ""
	}
	_, params, _ := ParseMediaType(p.contentType)
	return params["charset"]
}

// UTF8 returns the body as text.
func (p *Payload) UTF8() ([]byte, error) {
	if p.made {
		return p.Write(p.kind)
	}
	data, err := p.unpack()
	if err != nil {
		return nil, err
	}
	label := p.Charset()
	if label == "" && p.kind.IsXML() && !p.isUTF8 {
		label = charset.DeclaredIn(data)
	}
	if charset.IsDecoded(data, label) {
		return data, nil
	}
	// One byte of another encoding is at most three of UTF-8.
	err = p.Memory.Take(3 * int64(len(data)))
	if err == nil {
		data, err = charset.Decode(data, label)
	}
	if err != nil {
		return nil, unreadable("readable", err)
	}
	return data, nil
}

func (p *Payload) unpack() ([]byte, error) {
	encoding := strings.ToLower(strings.TrimSpace(p.encoding))
	if encoding == "" || encoding == "identity" || len(p.raw) == 0 {
		return p.raw, nil
	}
	r, err := Unpacker(p.raw, p.encoding)
	var data []byte
	if err == nil {
		data, err = p.Memory.ReadAll(r, p.limit)
	}
	if errors.Is(err, budget.ErrLongBody) {
		err = budget.TooLargef("the body unpacks to more than --max-body, %s", units.Size(p.limit))
	}
	if err != nil {
		return nil, unreadable("readable", err)
	}
	return data, nil
}

// JSON returns the body as JSON, converting XML, or nil if there is no body. Text and untyped
// bodies are read as JSON text.
func (p *Payload) JSON() (*jsontree.Value, error) {
	if p.json != nil || p.Empty() {
		return p.json, nil
	}
	if p.kind.IsXML() || p.kind == Form || p.made && p.kind == JSON {
		envelope, err := p.Envelope()
		if err != nil {
			return nil, err
		}
		p.json, err = ConvertToJSON(p.Memory, Body(envelope).ChildElements())
		return p.json, err
	}
	text, err := p.UTF8()
	if err != nil {
		return nil, err
	}
	p.json, err = ParseJSON(p.Memory, text)
	if err != nil {
		return nil, unreadable("JSON", err)
	}
	return p.json, nil
}

// PickJSON returns what a row of names leads to in [Payload.JSON], or nil, without building that tree.
// If ok is false, only the tree can tell.
func (p *Payload) PickJSON(names []string) (v *jsontree.Value, ok bool) {
	// A packed or longer body may have more values than a tree is allowed.
	if p.kind != JSON || p.made || p.json != nil || p.encoding != "" || len(p.raw) > MaxNodes {
		return nil, false
	}
	text, err := p.UTF8()
	// The text is copied, and so is a string with escapes.
	if err != nil || p.Memory.Take(2*int64(len(text))) != nil {
		return nil, false
	}
	return jsontree.Pick(text, names)
}

// Envelope returns the SOAP envelope that XPath sees, for every kind of body.
func (p *Payload) Envelope() (*etree.Element, error) {
	if p.envelope != nil {
		return p.envelope, nil
	}
	if err := p.Memory.Take(ElementsSize(p.header)); err != nil {
		return nil, err
	}
	content, err := p.content()
	switch {
	case err != nil:
		return nil, err
	case p.kind.IsXML() && VersionOf(content).IsSOAP():
		if Body(content) == nil {
			return nil, &SyntaxError{"SOAP", fmt.Errorf("its envelope has no Body")}
		}
		p.kind, p.envelope = VersionOf(content), content
		return content, nil
	case p.kind.IsXML() && content != nil:
		p.kind = XML
	}
	p.envelope = NewEnvelope(p.kind)
	if content != nil {
		Body(p.envelope).AddChild(content)
	}
	if p.header != "" {
		xmltree.Append(NeedHeader(p.envelope), xmltree.Markup(p.header)...)
	}
	return p.envelope, nil
}

// EnvelopeIfAny is [Payload.Envelope] for a caller that can do without: it returns nil for a body
// that does not parse. If that is only because other things have filled the claim, it fails the claim.
func (p *Payload) EnvelopeIfAny() *etree.Element {
	envelope, err := p.Envelope()
	if errors.Is(err, budget.ErrTooLarge) && p.Memory.IsHeavy() {
		p.Memory.Fail(err)
	}
	return envelope
}

// content returns a new element for the body, or nil if there is no body.
func (p *Payload) content() (*etree.Element, error) {
	switch {
	case p.Empty():
		return nil, nil
	case p.kind == JSON:
		v, err := p.JSON()
		if err != nil {
			return nil, err
		}
		return ConvertFromJSON(p.Memory, v)
	case p.kind == Binary:
		return p.binaryContent()
	}
	text, err := p.UTF8()
	if err != nil {
		return nil, err
	}
	if err := p.takeForTree(text); err != nil {
		return nil, unreadable("readable", err)
	}
	switch p.kind {
	case Text:
		return WrapText(string(text)), nil
	case Form:
		return fromForm(string(text)), nil
	}
	doc, err := xmltree.Parse(text)
	if err != nil {
		return nil, unreadable("XML", err)
	}
	return doc.Root(), nil
}

func (p *Payload) binaryContent() (*etree.Element, error) {
	data, err := p.unpack()
	if err != nil {
		return nil, err
	}
	// Base64 is a third longer, and is copied once.
	if err := p.Memory.Take(3 * int64(len(data))); err != nil {
		return nil, err
	}
	return wrapBinary(data), nil
}

// takeForTree takes the memory for the element of a body of text, a form or XML.
func (p *Payload) takeForTree(text []byte) error {
	var nodes int
	var size int64
	switch p.kind {
	case Text:
		size = int64(len(text))
	case Form:
		nodes, size = formSize(text)
	default:
		nodes = countElements(text)
		size = xmltree.ParsedSize(text)
	}
	if nodes > MaxNodes {
		return errTooManyNodes
	}
	return p.Memory.Take(size)
}

// Draft returns a copy of the envelope to change, and to pass to [OfEnvelope].
func (p *Payload) Draft() (*etree.Element, error) {
	envelope, err := p.Envelope()
	if err == nil {
		err = xmltree.TakeCopies(p.Memory, envelope)
	}
	if err != nil {
		return nil, err
	}
	return Document(envelope), nil
}

// WithHeaderOf returns the body after a change to nothing but the Header of its draft.
func (p *Payload) WithHeaderOf(draft *etree.Element) Payload {
	if p.kind.IsSOAP() {
		return OfEnvelope(p.kind, draft)
	}
	changed := *p
	changed.envelope = draft
	changed.envelopeSize = 0
	return changed
}

// SideHeader returns the SOAP headers that the body's own format has no place for, as XML.
func (p *Payload) SideHeader() string {
	if p.envelope == nil {
		return p.header
	}
	if header := Header(p.envelope); header != nil && !p.kind.IsSOAP() {
		return xmltree.String(header.ChildElements()...)
	}
	return ""
}

// SetSideHeader gives a body that has not been looked into what [Payload.SideHeader] returned.
func (p *Payload) SetSideHeader(header string) { p.header = header }

// MayHold reports, without parsing, whether some ASCII text could be in the body.
func (p *Payload) MayHold(text string) bool {
	return p.made || p.encoding != "" || bytes.IndexByte(p.raw, 0) >= 0 || bytes.Contains(p.raw, []byte(text))
}
