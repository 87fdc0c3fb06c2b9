package message

import (
	"encoding/base64"
	"errors"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// Fingerprint is a body as it was at one moment, to compare with others. It tells a fault handler
// that keeps a message from one that only reports it. Taking one costs little, since the body is
// looked into only when two differ. Any number of goroutines may use it.
type Fingerprint struct {
	// body is never looked into, since that would change it; copies of it are.
	body payload.Payload

	once sync.Once
	// forms are the ways in which the whole body may have been written into another as text.
	forms []string
	// fields counts the body's own values, and within also those of documents that it holds as text.
	fields, within fields
	// texts is all those values, parted by NUL.
	texts string
	// tooLarge is set if there was no memory to look into the body.
	tooLarge bool
}

// textCopies is how many times over a fingerprint has the text of its body.
const textCopies = 3

// fields counts values by name, in the XML view that every kind of body has. Where a value stands
// is left out, since wrapping and converting change that.
type fields map[field]int

// field is a value and its name. An item of an array, or a body of text, has none of its own.
type field struct{ name, value string }

// Fingerprint returns the body as it is now.
func (m *Message) Fingerprint() *Fingerprint { return &Fingerprint{body: m.Payload} }

// Empty reports whether there is no body.
func (f *Fingerprint) Empty() bool { return f.body.Empty() }

// Same reports whether two bodies say the same, converted or not.
func (f *Fingerprint) Same(other *Fingerprint) bool { return f.Holds(other) && other.Holds(f) }

// MayBeSame is Same, and true too for bodies that are too large to tell apart.
func (f *Fingerprint) MayBeSame(other *Fingerprint) bool {
	if f.Same(other) {
		return true
	}
	// Same has read both, unless one is empty.
	return !f.Empty() && !other.Empty() && (f.tooLarge || other.tooLarge)
}

// Holds reports whether a body has the whole of another in it: each of its values under its name,
// or all its text.
func (f *Fingerprint) Holds(other *Fingerprint) bool {
	if f.body.IsCopyOf(&other.body) {
		return true
	}
	if f.body.Empty() || other.body.Empty() {
		// Any alert would hold the whole of nothing.
		return false
	}
	f.once.Do(f.read)
	other.once.Do(other.readToKeep)
	if len(other.fields) > 0 && f.within.include(other.fields) {
		return true
	}
	for _, form := range other.forms {
		if len(f.forms) > 0 && form == f.forms[0] || containsWhole(f.texts, form) {
			return true
		}
	}
	return false
}

func (all fields) include(some fields) bool {
	for f, n := range some {
		if all[f] < n {
			return false
		}
	}
	return true
}

// containsWhole is strings.Contains, but finds no "7" in "error 170".
func containsWhole(text, part string) bool {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	// A text that repeats itself could match at every byte.
	const maxTries = 100
	for from, tries := 0, 0; part != "" && tries < maxTries; tries++ {
		at := strings.Index(text[from:], part)
		if at < 0 {
			return false
		}
		at += from
		before, _ := utf8.DecodeLastRuneInString(text[:at])
		after, _ := utf8.DecodeRuneInString(text[at+len(part):])
		first, _ := utf8.DecodeRuneInString(part)
		last, _ := utf8.DecodeLastRuneInString(part)
		cutsWord := inWord(before) && inWord(first) || inWord(last) && inWord(after)
		if !cutsWord {
			return true
		}
		from = at + 1
	}
	return false
}

// readToKeep is read for the body that others are compared with, which outlives the comparison.
func (f *Fingerprint) readToKeep() {
	memory := f.body.Memory
	before := memory.Held()
	f.read()
	memory.Pin(max(memory.Held()-before, 0))
}

// read leaves out what there is no memory for. Such a body is then held only by a copy of itself.
func (f *Fingerprint) read() {
	body := f.body
	memory := body.Memory
	text, err := body.UTF8()
	if err == nil && memory.Take(textCopies*int64(len(text))) == nil {
		f.forms = append(f.forms, strings.TrimSpace(string(text)), base64.StdEncoding.EncodeToString(text))
	}
	envelope, err := body.Envelope()
	if err == nil {
		// Each field is in two maps, and its value in a form and in texts.
		nodes, text := xmltree.Size(envelope)
		err = memory.Take(nodes + textCopies*text)
	}
	if err != nil {
		f.tooLarge = errors.Is(err, budget.ErrTooLarge) || errors.Is(err, budget.ErrBusy)
		// A body that does not parse may still have been put together around another's text.
		f.texts = strings.Join(f.forms, "\x00")
		return
	}
	content := payload.Body(envelope).ChildElements()
	if body.Kind() == payload.JSON {
		if tree, err := body.JSON(); err == nil {
			f.forms = append(f.forms, tree.String())
		}
	} else if xmltree.TakeText(memory, content...) == nil {
		f.forms = append(f.forms, xmltree.String(content...))
	}
	f.fields, f.within = fields{}, fields{}
	var texts strings.Builder
	eachField(content, func(own field) {
		f.fields[own]++
		f.within.add(own)
		texts.WriteString(own.value + "\x00")
		eachField(embedded(memory, own.value), f.within.add)
	})
	f.texts = texts.String()
}

// add counts a field, which may also be what another body has with no name.
func (all fields) add(f field) {
	all[f]++
	if f.name != "" {
		all[field{value: f.value}]++
	}
}

// embedded returns the document that a value is the text of, or nil.
func embedded(memory *budget.Claim, text string) []*etree.Element {
	switch resembles(text) {
	case XMLKind:
		if memory.Take(payload.ElementsSize(text)) == nil {
			return payload.ParseElements(text)
		}
	case JSONKind:
		tree, err := payload.ParseJSON(memory, text)
		if err != nil {
			return nil
		}
		if view, err := payload.ConvertFromJSON(memory, tree); err == nil {
			return []*etree.Element{view}
		}
	}
	return nil
}

func eachField(elements []*etree.Element, visit func(field)) {
	for _, e := range elements {
		attributes := 0
		for _, a := range e.Attr {
			if !xmltree.IsDeclaration(a) {
				attributes++
				visit(field{a.Key, a.Value})
			}
		}
		children := e.ChildElements()
		own := field{e.Tag, strings.TrimSpace(xmltree.OwnText(e))}
		if own.value != "" && (payload.IsWrapper(e) || e.Tag == "jsonElement" || e.Tag == "jsonValue") {
			own.name = ""
		}
		if own.value != "" || attributes+len(children) == 0 {
			visit(own)
		}
		eachField(children, visit)
	}
}
