package search

import (
	"bytes"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/needle"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
)

const (
	// maxUnpacked is how much of a compressed body is searched.
	maxUnpacked = 16 << 20
	// previewSource is how much of a body a preview is made from, and previewLength its characters.
	previewSource = 4 << 10
	previewLength = 160
)

// body is a record's body as a person reads it. What cannot be unpacked or decoded stays as it is.
type body struct {
	text        []byte
	contentType string
	// decodedFrom is the charset that text was converted from, if any, and mark the byte order mark that it had.
	decodedFrom string
	mark        []byte
	// cut says that text is only the start.
	cut bool
}

// readBody unpacks at most limit bytes.
func readBody(r *sdk.Record, limit int) body {
	b := body{text: r.Body, contentType: view.Of(r).Header("Content-Type")}
	b.unpack(view.Of(r).Header("Content-Encoding"), limit)
	b.decode()
	return b
}

func (b *body) unpack(encoding string, limit int) {
	if encoding == "" {
		return
	}
	packed, err := payload.Unpacker(b.text, encoding)
	if err != nil {
		return
	}
	b.text, err = io.ReadAll(io.LimitReader(packed, int64(limit)))
	b.cut = err != nil || len(b.text) == limit
}

func (b *body) decode() {
	label := b.charset()
	hasMark := bytes.HasPrefix(b.text, []byte("\xFF\xFE")) || bytes.HasPrefix(b.text, []byte("\xFE\xFF"))
	if charset.IsUTF8(label) && !hasMark {
		b.text = bytes.TrimPrefix(b.text, []byte("\uFEFF"))
		return
	}
	decoded, err := charset.Decode(b.text, label)
	if err != nil {
		return
	}
	b.decodedFrom = label
	if hasMark {
		b.mark = b.text[:2:2]
		b.decodedFrom = "utf-16le"
		if b.mark[0] == 0xFE {
			b.decodedFrom = "utf-16be"
		}
	}
	b.text = decoded
}

func (b *body) charset() string {
	// Parsing a type costs as much as searching a small body, and most name UTF-8 or nothing.
	_, params, _ := strings.Cut(b.contentType, ";")
	if strings.EqualFold(strings.TrimSpace(params), "charset=utf-8") {
		return "utf-8"
	}
	if params != "" {
		_, parsed, _ := payload.ParseMediaType(b.contentType)
		if label := parsed["charset"]; label != "" {
			return label
		}
	}
	if needle.DeclaresNoOtherCharset(b.text) {
		return ""
	}
	return charset.DeclaredIn(b.text)
}

// closers ends a JSON string, a CDATA section and an XML element. A credential is known by its
// whole form, so one that a cut has left open would be shown.
const closers = " \"]]></"

// masked returns the text without its credentials. It is unescaped if an escape hid one.
func (b *body) masked(known *credential.Known) string {
	text := b.mask(string(b.text), known)
	unescape := b.unescaper()
	if unescape == nil {
		return text
	}
	// This comes second, since only the escapes tell where a value ends.
	plain := unescape(text)
	if again := b.mask(plain, known); again != plain {
		return again
	}
	return text
}

func (b *body) mask(text string, known *credential.Known) string {
	if !b.cut {
		return known.Mask(text)
	}
	text = known.Mask(credential.MaskCutSecrets(text) + closers)
	// A mask may have taken the first of the closers with it.
	for i := range len(closers) {
		if start, found := strings.CutSuffix(text, closers[i:]); found {
			return start
		}
	}
	return text
}

// soapStart is all that comes before the content of a SOAP body, and is much alike in every message.
var soapStart = regexp.MustCompile(`(?s)^\s*(<\?xml[^>]*>)?(\s*<([\w.-]+:)?Envelope\b.*?<([\w.-]+:)?Body\b[^>]*>)?`)

// Preview returns the start of a record's body on one line and without credentials, or "" if it is no text.
func Preview(r *sdk.Record, known *credential.Known) string {
	start := *r
	if view.Of(r).Header("Content-Encoding") == "" {
		// No encoding has more than four bytes to a character, so this leaves more than is used.
		start.Body = r.Body[:min(len(r.Body), 8*previewSource)]
	}
	b := readBody(&start, 8*previewSource)
	if len(b.text) > previewSource {
		b.text = []byte(cutText(string(b.text), previewSource))
		b.cut = true
	}
	if !utf8.Valid(b.text) || bytes.IndexByte(b.text, 0) >= 0 {
		return ""
	}
	text := b.masked(known)
	text = text[len(soapStart.FindString(text)):]
	isGap := func(c rune) bool {
		return unicode.IsSpace(c) || unicode.IsControl(c) || c > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, c)
	}
	line := []rune(strings.Join(strings.FieldsFunc(text, isGap), " "))
	if len(line) > previewLength || b.cut {
		return string(line[:min(len(line), previewLength-1)]) + "…"
	}
	return string(line)
}

// cutText returns at most limit bytes, and splits no character.
func cutText(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := limit
	for end > limit-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}
