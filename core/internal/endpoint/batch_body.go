package endpoint

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/payload"
)

// This file says which bodies can join a batch, and joins them.

// batchFormat is how bodies are joined. Only those with equal formats share a request.
type batchFormat struct {
	contentType            string
	open, separator, close string
}

func (f batchFormat) join(bodies [][]byte, size int) []byte {
	joined := append(make([]byte, 0, size), f.open...)
	for i, body := range bodies {
		if i > 0 {
			joined = append(joined, f.separator...)
		}
		joined = append(joined, body...)
	}
	return append(joined, f.close...)
}

// batchMember returns a request's body as it stands in a batch, in UTF-8, or false if it must go alone.
func batchMember(mc *flow.Context, request *prepared) ([]byte, batchFormat, bool) {
	mediaType, params, err := payload.ParseMediaType(request.Header.Get("Content-Type"))
	if err != nil || len(request.body) == 0 || isReading(request.Method) || isSigned(request.Header) {
		return nil, batchFormat{}, false
	}
	kind := payload.KindOf(mediaType)
	isSOAP := kind == payload.SOAP12 || kind == payload.SOAP11 && request.Header[message.Spell("Soapaction")] != nil
	if isSOAP || kind != payload.JSON && !kind.IsXML() {
		return nil, batchFormat{}, false
	}

	// What is built only to check the body is given back at once.
	memory := mc.Memory().Branch()
	defer memory.Release()
	body := mc.Read(request.body, request.Header)
	body.Memory = memory
	text, err := body.UTF8()
	if err != nil {
		return nil, batchFormat{}, false
	}

	otherCharset := !charset.IsUTF8(params["charset"])
	if kind == payload.JSON {
		delete(params, "charset")
		format := batchFormat{contentType: mime.FormatMediaType(mediaType, params), open: "[", separator: ",", close: "]"}
		// JSON's bytes stay as they are, so they must mean the same in UTF-8.
		return text, format, json.Valid(text) && (!otherCharset || isASCII(text))
	}
	params["charset"] = "UTF-8"
	format := batchFormat{contentType: mime.FormatMediaType(mediaType, params), open: "<batch>", close: "</batch>"}
	text = text[len(xmlDeclaration.Find(text)):]
	return text, format, isPlainXML(memory, text)
}

// isSigned reports whether a header vouches for the body's own bytes, which a batch would make false.
func isSigned(header http.Header) bool {
	for name := range header {
		if credential.IsHeader(name) && credential.IsSignature(name) {
			return true
		}
	}
	return false
}

func isASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c >= utf8.RuneSelf })
}

var xmlDeclaration = regexp.MustCompile(`^\s*<\?xml\s[^>]*\?>\s*`)

// isPlainXML reports whether text is one well-formed element that declares all its prefixes, and is
// no SOAP envelope. <batch> declares no namespace, so such an element means the same inside it.
func isPlainXML(memory *budget.Claim, text []byte) bool {
	document := payload.OfText(payload.XML, text)
	document.Memory = memory
	_, err := document.Envelope()
	return err == nil && !document.Empty() && document.Kind() == payload.XML && !hasDeclaration(text)
}

// hasDeclaration finds a misplaced XML declaration, which esb's own parser lets pass.
func hasDeclaration(text []byte) bool {
	if !bytes.Contains(text, []byte("<?")) {
		return false
	}
	decoder := xml.NewDecoder(bytes.NewReader(text))
	for {
		token, err := decoder.RawToken()
		if err != nil {
			return !errors.Is(err, io.EOF)
		}
		if instruction, is := token.(xml.ProcInst); is && strings.EqualFold(instruction.Target, "xml") {
			return true
		}
	}
}
