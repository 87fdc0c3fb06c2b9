package mediator

import (
	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/xmltree"
)

// inlineElements returns the XML that a configuration writes inside an element, or nil for none.
func inlineElements(e *config.Element) []*etree.Element {
	if !e.HasChildren() {
		return nil
	}
	source := e.Inline()
	holder, err := xmltree.ParseFragment(source.Raw, e.Namespaces())
	if err != nil {
		source.Invalid("the XML inside <%s> is broken: %v", e.Name, err)
		return []*etree.Element{etree.NewElement("broken")}
	}
	return holder.ChildElements()
}

// InlineValue returns an element's content as a property holds it: its XML, or else its trimmed text.
func InlineValue(e *config.Element) message.Value {
	if elements := inlineElements(e); elements != nil {
		return message.OfElements(elements...)
	}
	return message.Written(e.Text().Trimmed())
}
