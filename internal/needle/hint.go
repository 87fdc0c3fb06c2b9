package needle

import (
	"bytes"
	"context"
	"strings"
	"unicode/utf8"
)

// Most of a search's time goes on bringing bodies out of a store's plugin. So the server tells the plugin
// what it looks for, and the plugin leaves out the bodies that cannot have it.

type hintKey struct{}

// WithHint says that whoever browses with the context needs only the records that may hold a text.
func WithHint(ctx context.Context, text string) context.Context {
	return context.WithValue(ctx, hintKey{}, text)
}

// Hint returns the text of [WithHint], or "".
func Hint(ctx context.Context) string {
	text, _ := ctx.Value(hintKey{}).(string)
	return text
}

// MayBeIn returns false only if no unpacking, decoding or unescaping of a body would show the needle.
func (n Needle) MayBeIn(body []byte, contentType, contentEncoding string) bool {
	return contentEncoding != "" || !isPlainType(contentType) || !isPlainText(body) || n.IsIn(body)
}

func isPlainType(contentType string) bool {
	mediaType, params, _ := strings.Cut(strings.ToLower(contentType), ";")
	params = strings.TrimSpace(params)
	return !strings.Contains(mediaType, "urlencoded") && (params == "" || params == "charset=utf-8")
}

func isPlainText(body []byte) bool {
	// These start the escapes of JSON and XML.
	if bytes.IndexByte(body, '\\') >= 0 || bytes.IndexByte(body, '&') >= 0 || !utf8.Valid(body) {
		return false
	}
	return DeclaresNoOtherCharset(body)
}

// DeclaresNoOtherCharset is a quick test that a body has no XML declaration, or one that names UTF-8.
func DeclaresNoOtherCharset(body []byte) bool {
	declaration, _, _ := bytes.Cut(body[:min(len(body), 256)], []byte("?>"))
	namesUTF8 := bytes.Contains(declaration, []byte("UTF-8")) || bytes.Contains(declaration, []byte("utf-8"))
	return namesUTF8 || !bytes.Contains(declaration, []byte("<?xml"))
}
