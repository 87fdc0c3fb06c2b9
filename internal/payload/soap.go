package payload

import (
	"slices"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/xmltree"
)

// The namespaces of the envelope.
const (
	SOAP11Namespace = "http://schemas.xmlsoap.org/soap/envelope/"
	SOAP12Namespace = "http://www.w3.org/2003/05/soap-envelope"
)

const soapPrefix = "soapenv"

func (k Kind) namespace() string {
	if k == SOAP12 {
		return SOAP12Namespace
	}
	return SOAP11Namespace
}

// NewEnvelope returns a document's root with an empty Body, in SOAP 1.1 for all kinds but SOAP12.
func NewEnvelope(kind Kind) *etree.Element {
	envelope := etree.NewDocument().CreateElement(soapPrefix + ":Envelope")
	xmltree.Declare(envelope, soapPrefix, kind.namespace())
	envelope.CreateElement(soapPrefix + ":Body")
	return envelope
}

// Document returns a copy of an element that is the root of a new document.
func Document(e *etree.Element) *etree.Element {
	return etree.NewDocumentWithRoot(xmltree.Copy(e)).Root()
}

// VersionOf returns SOAP11 or SOAP12 for an envelope, and XML for any other element or nil.
func VersionOf(e *etree.Element) Kind {
	if e != nil && e.Tag == "Envelope" {
		switch xmltree.Namespace(e, e.Space) {
		case SOAP11Namespace:
			return SOAP11
		case SOAP12Namespace:
			return SOAP12
		}
	}
	return XML
}

// Body returns an envelope's Body.
func Body(envelope *etree.Element) *etree.Element { return xmltree.Child(envelope, "Body") }

// Header returns an envelope's Header, or nil.
func Header(envelope *etree.Element) *etree.Element { return xmltree.Child(envelope, "Header") }

// NeedHeader returns a draft's Header, which it adds if there is none.
func NeedHeader(envelope *etree.Element) *etree.Element {
	header := Header(envelope)
	if header == nil {
		header = etree.NewElement("Header")
		header.Space = envelope.Space
		envelope.InsertChildAt(0, header)
	}
	return header
}

// RemoveBlocks removes the header blocks that match.
func RemoveBlocks(header *etree.Element, match func(*etree.Element) bool) {
	xmltree.Remove(slices.DeleteFunc(header.ChildElements(), func(block *etree.Element) bool { return !match(block) })...)
}

// AsVersion returns the envelope in a SOAP version: itself, or a converted copy.
func AsVersion(envelope *etree.Element, version Kind) *etree.Element {
	from := VersionOf(envelope)
	if from == version {
		return envelope
	}
	out := NewEnvelope(version)
	if header := Header(envelope); header != nil {
		xmltree.Append(NeedHeader(out), header.ChildElements()...)
		for _, block := range Header(out).ChildElements() {
			convertBlock(block, from, version)
		}
	}
	if fault, ok := FaultOf(envelope); ok {
		fault.AddTo(out)
	} else {
		xmltree.Append(Body(out), Body(envelope).ChildElements()...)
	}
	return out
}

var nextActor = map[Kind]string{
	SOAP11: "http://schemas.xmlsoap.org/soap/actor/next", SOAP12: SOAP12Namespace + "/role/next",
}

// convertBlock moves mustUnderstand and the actor or role of a header block to another version.
func convertBlock(block *etree.Element, from, to Kind) {
	for i := range block.Attr {
		a := &block.Attr[i]
		if a.Space == "" || a.Space == "xmlns" || xmltree.Namespace(block, a.Space) != from.namespace() {
			continue
		}
		switch a.Key {
		case "mustUnderstand":
			a.Value = strings.NewReplacer("true", "1", "false", "0").Replace(a.Value)
		case "actor", "role":
			a.Key = map[Kind]string{SOAP11: "actor", SOAP12: "role"}[to]
			if a.Value == nextActor[from] {
				a.Value = nextActor[to]
			}
		}
	}
	for i, a := range block.Attr {
		if xmltree.IsDeclaration(a) && a.Value == from.namespace() {
			block.Attr[i].Value = to.namespace()
		}
	}
}

// Fault is a SOAP fault of either version.
type Fault struct {
	// Code is a local name in CodeSpace, which is empty for a name in no namespace.
	Code, CodeSpace    string
	Reason, Node, Role string
	DetailText         string
	Detail             []*etree.Element
}

// FaultOf returns the fault that an envelope holds, if it holds one.
func FaultOf(envelope *etree.Element) (Fault, bool) {
	e, version := xmltree.First(Body(envelope)), VersionOf(envelope)
	if e == nil || e.Tag != "Fault" || xmltree.Namespace(e, e.Space) != version.namespace() {
		return Fault{}, false
	}
	child := xmltree.Child
	code, reason, role, detail := child(e, "faultcode"), child(e, "faultstring"), child(e, "faultactor"), child(e, "detail")
	if version == SOAP12 {
		code, reason, role, detail = child(child(e, "Code"), "Value"), child(child(e, "Reason"), "Text"), child(e, "Role"), child(e, "Detail")
	}
	f := Fault{Reason: xmltree.OwnText(reason), Node: xmltree.OwnText(child(e, "Node")), Role: xmltree.OwnText(role)}
	f.Code = strings.TrimSpace(xmltree.OwnText(code))
	if prefix, local, ok := strings.Cut(f.Code, ":"); ok {
		f.Code, f.CodeSpace = local, xmltree.Namespace(code, prefix)
	}
	if detail != nil {
		f.DetailText, f.Detail = strings.TrimSpace(xmltree.OwnText(detail)), detail.ChildElements()
	}
	if f.CodeSpace == version.namespace() {
		f.CodeSpace = ownVersion
	}
	return f, true
}

// ownVersion as a code's namespace stands for that of whichever envelope the fault is put in.
const ownVersion = "\x00"

// AddTo puts the fault into the empty Body of an envelope from [NewEnvelope].
func (f Fault) AddTo(envelope *etree.Element) {
	version := VersionOf(envelope)
	add := func(parent *etree.Element, name11, name12 string) *etree.Element {
		if version == SOAP11 {
			return parent.CreateElement(name11)
		}
		for name := range strings.SplitSeq(name12, "/") {
			parent = parent.CreateElement(soapPrefix + ":" + name)
		}
		return parent
	}
	e := add(Body(envelope), soapPrefix+":Fault", "Fault")
	switch code := add(e, "faultcode", "Code/Value"); f.CodeSpace {
	case "":
		code.CreateText(f.Code)
	case ownVersion:
		code.CreateText(soapPrefix + ":" + standardCode(f.Code, version))
	case version.namespace():
		code.CreateText(soapPrefix + ":" + f.Code)
	default:
		xmltree.Declare(code, "ns", f.CodeSpace)
		code.CreateText("ns:" + f.Code)
	}
	reason := add(e, "faultstring", "Reason/Text")
	if reason.CreateText(f.Reason); version == SOAP12 {
		reason.CreateAttr("xml:lang", "en")
		if f.Node != "" {
			add(e, "", "Node").CreateText(f.Node)
		}
	}
	if f.Role != "" {
		add(e, "faultactor", "Role").CreateText(f.Role)
	}
	if f.DetailText != "" || len(f.Detail) > 0 {
		detail := add(e, "detail", "Detail")
		detail.CreateText(f.DetailText)
		xmltree.Append(detail, f.Detail...)
	}
}

// StandardFault is a fault that blames the receiver, in the words of either version.
func StandardFault() Fault { return Fault{Code: "Server", CodeSpace: ownVersion} }

func standardCode(code string, version Kind) string {
	general, _, _ := strings.Cut(code, ".")
	for _, pair := range [][]string{{"Client", "Sender"}, {"Server", "Receiver"}} {
		if slices.Contains(pair, general) {
			return pair[version-SOAP11]
		}
	}
	return code
}

// Fault returns the SOAP fault that the body is. One that does not parse is none.
func (p *Payload) Fault() (Fault, bool) {
	if !p.kind.IsXML() || !p.MayHold("Fault") {
		return Fault{}, false
	}
	envelope := p.EnvelopeIfAny()
	if envelope == nil {
		return Fault{}, false
	}
	return FaultOf(envelope)
}

// IsEnvelope reports whether an element is a whole SOAP envelope.
func IsEnvelope(e *etree.Element) bool { return VersionOf(e).IsSOAP() && Body(e) != nil }
