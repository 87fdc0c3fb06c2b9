package endpoint

import (
	"cmp"
	"net/url"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// buildAddressing returns the namespace that <enableAddressing> asks for, or "".
func buildAddressing(e *config.Element) string {
	enable := e.Child("enableAddressing")
	if enable == nil {
		return ""
	}
	if separate := enable.Attr("separateListener"); separate.Bool(false) {
		separate.Unsupported("separateListener is not supported; remove it to take the reply on the same connection")
	}
	if enable.Attr("version").OneOf("final", "final", "submission") == "submission" {
		return message.OldAddressingNamespace
	}
	return message.AddressingNamespace
}

// withAddressing returns a copy of the message with WS-Addressing headers in place of the caller's.
func withAddressing(mc *flow.Context, namespace string, target *url.URL, id string) (*flow.Context, error) {
	to := *target
	to.User = nil
	var blocks []*etree.Element
	add := func(name, value string, isReference bool) {
		if value == "" {
			return
		}
		block := etree.NewElement("wsa:" + name)
		xmltree.Declare(block, "wsa", namespace)
		if blocks = append(blocks, block); isReference {
			block = block.CreateElement("wsa:Address")
		}
		block.SetText(value)
	}
	add("To", to.String(), false)
	add("MessageID", "urn:uuid:"+id, false)
	add("Action", cmp.Or(mc.Address("Action"), "urn:mediate"), false)
	add("RelatesTo", mc.Text(message.Addressing, "RelatesTo"), false)
	for _, name := range []string{"From", "ReplyTo", "FaultTo"} {
		add(name, mc.Text(message.Addressing, name), true)
	}
	mc = mc.Copy()
	return mc, mc.EditHeader(func(header *etree.Element) {
		payload.RemoveBlocks(header, message.IsAddressing)
		xmltree.Append(header, blocks...)
	})
}

// soapFault returns the fault that FORCE_ERROR_ON_SOAP_FAULT makes of a reply, or nil.
func soapFault(mc *flow.Context, reply *flow.Reply) *flow.Fault {
	body := mc.Read(reply.Body, reply.Header)
	soap, is := body.Fault()
	if !is {
		return nil
	}
	f := flow.Faultf(flow.CodeSOAPFault, "answered with the SOAP fault %.100s: %.500s", soap.Code, soap.Reason)
	f.Reply = reply
	return f
}
