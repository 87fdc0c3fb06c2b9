package message

import (
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// The bytes of memory for a property or a header beside its text, and for a piece of a [Concat].
const (
	entrySize = 128
	pieceSize = 64
)

// Memory is the claim that is charged for all that is built from the message. It is nil, and so
// counts nothing, until [Message.ChargeTo] is called.
func (m *Message) Memory() *budget.Claim { return m.Payload.Memory }

// ChargeTo sets the message's claim.
func (m *Message) ChargeTo(memory *budget.Claim) { m.Payload.Memory = memory }

// setPayload keeps the message's claim, whichever the body was made under.
func (m *Message) setPayload(p payload.Payload) {
	p.Memory = m.Memory()
	m.Payload = p
}

// Size is about the memory that the message keeps, including what it shares with its copies.
func (m *Message) Size() int64 {
	size := m.Payload.Size() + m.treeInProperties
	for name, values := range m.Header {
		for _, value := range values {
			size += entrySize + int64(len(name)+len(value))
		}
	}
	for _, body := range m.digests.set {
		size += int64(len(body))
	}
	m.EachProperty(func(name string, v Value) { size += entrySize + int64(len(name)) + v.size() })
	return size
}

// noteTree is called for a value that becomes a property. One that was selected from the body keeps
// the body's whole tree, even once that has been replaced.
func (m *Message) noteTree(v Value) {
	if v.content != nil && (v.content.ofTree || v.content.body != nil) {
		m.treeInProperties = max(m.treeInProperties, m.Payload.Size())
	}
}

// WriteElements is [OfElements], once it has taken the memory for their text.
func WriteElements(memory *budget.Claim, elements ...*etree.Element) (Value, error) {
	if err := xmltree.TakeText(memory, elements...); err != nil {
		return Value{}, err
	}
	return OfElements(elements...), nil
}

// WriteJSON is [OfJSON], once it has taken the memory for the tree's text.
func WriteJSON(memory *budget.Claim, tree *jsontree.Value) (Value, error) {
	if tree.Kind == jsontree.String {
		return OfJSON(tree), nil
	}
	// The text is put together in a buffer, and then copied.
	if err := memory.Take(2 * tree.WrittenSize()); err != nil {
		return Value{}, err
	}
	return OfJSON(tree), nil
}

// TakeForTrees is [Value.TakeForTree] for the properties that are XML or JSON.
func (m *Message) TakeForTrees() error {
	var err error
	m.EachProperty(func(_ string, v Value) {
		if err == nil && v.isStructure() {
			err = v.TakeForTree(m.Memory())
		}
	})
	return err
}

func (v Value) size() int64 {
	size := int64(len(v.Text))
	if v.content == nil {
		return size
	}
	if v.content.pieces != nil {
		// The pieces have the text again, and each of them may have pieces of its own.
		size += size + pieceSize*int64(len(v.content.pieces))
	}
	return size + v.content.treeSize.Load()
}

// TakeForTree takes the memory for reading the value as XML or JSON, unless that has been done
// before. Call it before a method that gives a tree, if the value may have come from a message.
func (v Value) TakeForTree(memory *budget.Claim) error {
	c := v.shared()
	if memory == nil || c.treeSize.Load() != 0 {
		return nil
	}
	var kept, passing int64
	switch isXML := strings.HasPrefix(strings.TrimSpace(v.Text), "<"); {
	case isXML && c.ofTree:
		kept = xmltree.ParsedSize(v.Text) - int64(len(v.Text))
	case isXML:
		// The elements are parsed, and then each is copied into a document of its own.
		kept = xmltree.ParsedSize(v.Text)
		passing = payload.ElementsSize(v.Text) - int64(len(v.Text))
	case !c.ofTree:
		_, kept = jsontree.Count(v.Text)
	}
	if err := memory.Take(kept + passing); err != nil {
		return err
	}
	c.treeSize.Store(kept)
	return nil
}
