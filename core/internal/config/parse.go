package config

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"unicode/utf8"

	"github.com/esb/esb/internal/charset"
)

// Namespace is Synapse's. A configuration may leave it out.
const Namespace = "http://ws.apache.org/ns/synapse"

// Limits of one file.
const (
	MaxFileSize = 32 << 20
	MaxDepth    = 256
)

// File is a file of a configuration.
type File struct {
	Path string
	// dirs are where relative paths are tried, before the working directory.
	dirs []string
	// Archived is set for a file inside an archive, which may name no file outside it.
	Archived bool
	// key is set for a resource of the registry, and plain if that is no Synapse artifact.
	key       string
	plain     bool
	confined  bool
	forbidden string
	text      []byte
	lines     []int
	report    *Report
}

// Parse reads one file, and returns its root, or nil after reporting why it is not XML.
func (r *Report) Parse(path string, data []byte, dirs ...string) *Element {
	text, err := charset.DecodeXML(data, "")
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	f := &File{Path: path, dirs: dirs, text: text, lines: lineStarts(text), report: r}
	switch {
	case errors.Is(err, charset.ErrNotUTF8):
		Pos{f, firstInvalid(text)}.Invalid(`%v; save it as UTF-8, or start it with <?xml version="1.0" encoding="ISO-8859-1"?>`, err)
	case err != nil:
		Pos{f, 0}.Invalid("%v", err)
	default:
		if root := f.parse(); root != nil {
			r.roots = append(r.roots, root)
			return root
		}
	}
	return nil
}

func firstInvalid(text []byte) int {
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && size == 1 {
			return i
		}
		i += size
	}
	return 0
}

func (f *File) parse() *Element {
	if f.plain {
		return &Element{Pos: Pos{f, 0}, Name: Resource, inner: f.text, skipped: true}
	}
	d := xml.NewDecoder(bytes.NewReader(f.text))
	d.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	var root, open *Element
	for depth := 0; ; {
		at := Pos{f, int(d.InputOffset())}
		token, err := d.RawToken()
		end := int(d.InputOffset())
		if errors.Is(err, io.EOF) {
			if open != nil {
				open.Invalid("<%s> is never closed; add </%[1]s>", open.tag())
				return nil
			}
			if root == nil {
				Pos{f, 0}.Invalid("the file holds no XML element; a configuration starts with <definitions> or one artifact")
			}
			return root
		}
		if err != nil {
			if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
				err = errors.New(syntax.Msg)
			}
			Pos{f, max(end-1, 0)}.Invalid("broken XML: %v; correct it here or just before (a literal & is written &amp;, and < is &lt;)", err)
			return nil
		}
		switch t := token.(type) {
		case xml.StartElement:
			if depth++; depth > MaxDepth {
				at.Invalid("elements are nested more than %d deep; move a part into a named sequence", MaxDepth)
				return nil
			}
			if open == nil && root != nil {
				at.Invalid("a second top-level element; wrap the file's artifacts in <definitions>")
				return nil
			}
			if open = newElement(at, end, t, open); open == nil {
				return nil
			}
			if root == nil {
				root = open
			}
		case xml.EndElement:
			name := qualified(t.Name)
			if open == nil {
				at.Invalid("</%s> closes nothing; remove it", name)
				return nil
			}
			if name != open.tag() {
				at.Invalid("</%s> does not close <%s>, opened at %s; correct one of them", name, open.tag(), open.Pos)
				return nil
			}
			open.inner = f.text[open.contentStart:at.offset]
			open, depth = open.parent, depth-1
		case xml.CharData:
			if open != nil {
				open.text = append(open.text, t...)
			} else if len(bytes.TrimSpace(t)) > 0 {
				at.Invalid("text outside any element; is this file Synapse XML?")
				return nil
			}
		case xml.Directive:
			at.Unsupported("a DOCTYPE is not read; remove it, and write out the entities that it declares")
			return nil
		}
	}
}

var attribute = regexp.MustCompile(`([^\s=<"']+)\s*=\s*(?:"[^"]*"|'[^']*')`)

func newElement(at Pos, end int, t xml.StartElement, parent *Element) *Element {
	e := &Element{Pos: at, Name: t.Name.Local, prefix: t.Name.Space, parent: parent, contentStart: end}
	places := attribute.FindAllIndex(at.file.text[at.offset:end], -1)
	seen := map[xml.Name]bool{}
	for i, a := range t.Attr {
		pos := at
		if i < len(places) {
			pos.offset += places[i][0]
		}
		switch {
		case seen[a.Name]:
			pos.Invalid("the attribute %s appears twice; remove one", qualified(a.Name))
			return nil
		case a.Name.Space == "xmlns":
			e.declare(a.Name.Local, a.Value)
		case a.Name == xml.Name{Local: "xmlns"}:
			e.declare("", a.Value)
		case a.Name.Space == "":
			e.attrs = append(e.attrs, Value{Pos: pos, Name: a.Name.Local, Raw: a.Value, Set: true})
		}
		seen[a.Name] = true
	}
	var bound bool
	if e.Space, bound = e.NamespaceOf(e.prefix); !bound && e.prefix != "" {
		at.Invalid("the prefix %q is not declared; add xmlns:%s", e.prefix, e.prefix)
		return nil
	}
	if parent != nil {
		parent.children = append(parent.children, e)
	}
	return e
}

func qualified(n xml.Name) string {
	if n.Space == "" {
		return n.Local
	}
	return n.Space + ":" + n.Local
}
