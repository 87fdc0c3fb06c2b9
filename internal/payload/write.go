package payload

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/xmltree"
)

// Namespace is that of the elements which stand for text and binary bodies.
const Namespace = "http://ws.apache.org/commons/ns/payload"

// Converts reports whether the body's own bytes will not do for a kind. It may look into the body.
func (p *Payload) Converts(to Kind) (bool, error) {
	switch {
	case p.made:
		return true, nil
	case p.Empty() || p.kind == Binary || to == p.kind || p.kind == Text && to == Form:
		return false, nil
	case p.kind.IsXML() && to != JSON && to != Form:
		envelope, err := p.Envelope()
		if err != nil || to.IsXML() {
			return to != p.kind, err
		}
		return IsWrapper(xmltree.First(Body(envelope))), nil
	}
	// JSON or a form that is only called text, or something else, stays as it is.
	return to != Text && to != Binary, nil
}

// Write returns the body in a format, in UTF-8.
func (p *Payload) Write(to Kind) ([]byte, error) {
	if p.fromJSON && (to == JSON || to == Text || to == Binary) {
		return p.json.Write(p.Memory)
	}
	envelope, err := p.Envelope()
	if err != nil {
		return nil, err
	}
	if to.IsSOAP() {
		return p.writeSOAP(envelope, to)
	}
	content := Body(envelope).ChildElements()
	switch {
	case len(content) == 0:
		return nil, nil
	case to == JSON:
		return p.writeJSON(content)
	case len(content) > 1:
		return nil, fmt.Errorf("the body has %d elements side by side, and %s has room for one; wrap them in an element", len(content), to.MediaType())
	case to != XML && IsWrapper(content[0]):
		return p.unwrap(content[0])
	case to == Form && strings.TrimSpace(xmltree.OwnText(content[0])) != "":
		return nil, fmt.Errorf("the text directly inside <%s> has no name to go under in a form", content[0].Tag)
	case to == Form:
		return p.writeForm(content[0])
	case to != XML && p.kind == JSON:
		return p.writeJSON(content)
	}
	return xmltree.Write(p.Memory, content[0])
}

func (p *Payload) writeSOAP(envelope *etree.Element, version Kind) ([]byte, error) {
	if VersionOf(envelope) != version {
		if err := xmltree.TakeCopies(p.Memory, envelope); err != nil {
			return nil, err
		}
	}
	return xmltree.Write(p.Memory, AsVersion(envelope, version))
}

func (p *Payload) writeJSON(content []*etree.Element) ([]byte, error) {
	v, err := ConvertToJSON(p.Memory, content)
	if err != nil {
		return nil, err
	}
	return v.Write(p.Memory)
}

// WrapText returns the element that stands for a text body.
func WrapText(text string) *etree.Element { return wrap("text", text) }

func wrapBinary(data []byte) *etree.Element {
	return wrap("binary", base64.StdEncoding.EncodeToString(data))
}

func wrap(name, text string) *etree.Element {
	e := etree.NewElement(name)
	xmltree.Declare(e, "", Namespace)
	e.CreateText(text)
	return e
}

// IsWrapper reports whether an element stands for a text or binary body.
func IsWrapper(e *etree.Element) bool {
	return e != nil && (e.Tag == "text" || e.Tag == "binary") && xmltree.Namespace(e, e.Space) == Namespace
}

func (p *Payload) unwrap(e *etree.Element) ([]byte, error) {
	text := xmltree.OwnText(e)
	if err := p.Memory.Take(int64(len(text))); err != nil {
		return nil, err
	}
	if e.Tag == "text" {
		return []byte(text), nil
	}
	data, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil {
		return nil, errors.New("the <binary> element does not hold base64")
	}
	return data, nil
}

// KindOfContent returns the kind of body that an element of the envelope view stands for.
func KindOfContent(e *etree.Element) Kind {
	switch {
	case e == nil:
	case IsWrapper(e) && e.Tag == "text":
		return Text
	case IsWrapper(e):
		return Binary
	case e.Tag == formValues:
		return Form
	case isJSONWrapper(e):
		return JSON
	}
	return XML
}

const formValues = "xformValues"

// EachPair visits the names and values of a query or a form, in order. Unlike url.ParseQuery, it
// keeps a pair that has a semicolon or a stray percent sign.
func EachPair(encoded string, visit func(name, value string)) {
	decode := func(text string) string {
		if decoded, err := url.QueryUnescape(text); err == nil {
			return decoded
		}
		return text
	}
	for pair := range strings.SplitSeq(encoded, "&") {
		if name, value, _ := strings.Cut(pair, "="); name != "" {
			visit(decode(name), decode(value))
		}
	}
}

func fromForm(text string) *etree.Element {
	e := etree.NewElement(formValues)
	EachPair(text, func(name, value string) { e.CreateElement(xmlName(name)).CreateText(value) })
	return e
}

func (p *Payload) writeForm(e *etree.Element) ([]byte, error) {
	var form []byte
	for i, field := range e.ChildElements() {
		value := xmltree.OwnText(field)
		if inner := field.ChildElements(); inner != nil {
			if err := xmltree.TakeText(p.Memory, inner...); err != nil {
				return nil, err
			}
			value = xmltree.String(inner...)
		}
		// An escape is three bytes for one.
		if err := p.Memory.Take(3 * int64(len(field.Tag)+len(value)+1)); err != nil {
			return nil, err
		}
		if i > 0 {
			form = append(form, '&')
		}
		form = append(form, url.QueryEscape(jsonName(field.Tag))+"="+url.QueryEscape(value)...)
	}
	return form, nil
}

// packerSize is about the memory of a compressor.
const packerSize = 1 << 20

// Encode returns the body's own bytes, or bytes written from it, with a Content-Encoding.
func (p *Payload) Encode(written []byte, own bool, encoding string) ([]byte, error) {
	if own {
		if strings.EqualFold(encoding, p.encoding) {
			return written, nil
		}
		var err error
		if written, err = p.unpack(); err != nil {
			return nil, err
		}
	}
	var packed bytes.Buffer
	var w io.WriteCloser
	switch encoding = strings.ToLower(encoding); {
	case encoding == "" || encoding == "identity" || len(written) == 0:
		return written, nil
	case encoding == "gzip":
		w = gzip.NewWriter(&packed)
	case encoding == "deflate":
		w = zlib.NewWriter(&packed)
	default:
		return nil, fmt.Errorf("esb cannot write the Content-Encoding %.40q; use gzip or deflate", encoding)
	}
	// Bytes that do not shrink fill a buffer that doubles as it grows.
	if err := p.Memory.Take(packerSize + 2*int64(len(written))); err != nil {
		return nil, err
	}
	_, err := w.Write(written)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}
