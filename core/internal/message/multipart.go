package message

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"strings"

	"github.com/esb/esb/internal/payload"
)

var errAttachments = errors.New("esb cannot change the SOAP headers of a message with attachments (MTOM or SwA)")

func isMultipart(contentType string) bool {
	const prefix = "multipart/"
	return len(contentType) >= len(prefix) && strings.EqualFold(contentType[:len(prefix)], prefix)
}

// multipartType returns the Content-Type of a multipart body, whose boundary is the only way to read
// it, or "" for any other body.
func (m *Message) multipartType() string {
	raw, own := m.Payload.Raw()
	if !own || len(raw) == 0 || m.Payload.Kind() != payload.Binary {
		return ""
	}
	arrivedType, _ := m.Payload.Labels()
	contentType := cmp.Or(arrivedType, m.Header.Get("Content-Type"))
	if !isMultipart(contentType) {
		return ""
	}
	return contentType
}

// HasAttachments reports whether the body is a SOAP envelope packed as MTOM or SwA.
func (m *Message) HasAttachments() bool { return rootKind(m.multipartType()).IsSOAP() }

// rootKind returns the kind of the first part that a multipart/related type announces. MTOM has it
// in start-info, and SwA in type.
func rootKind(contentType string) payload.Kind {
	if contentType == "" {
		return payload.Binary
	}
	// Some SOAP stacks leave out the quotes around a value, which mime.ParseMediaType refuses.
	params := map[string]string{}
	for param := range strings.SplitSeq(strings.ToLower(contentType), ";") {
		name, value, _ := strings.Cut(param, "=")
		params[strings.TrimSpace(name)] = strings.Trim(value, `" `)
	}
	return payload.KindOf(cmp.Or(params["start-info"], params["type"]))
}

// writeMultipart returns a multipart body as it came, if that is the wanted type or none is wanted.
func (m *Message) writeMultipart(own, wanted string) (*Message, []byte, error) {
	out := m.withOwnHeader()
	if wanted != "" {
		contentType, err := labelMultipart(own, wanted)
		if err != nil {
			return nil, nil, err
		}
		out.Header.Set("Content-Type", contentType)
	}
	raw, _ := m.Payload.Raw()
	raw, err := m.Payload.Encode(raw, true, m.Header.Get("Content-Encoding"))
	return out, raw, err
}

// labelMultipart returns the Content-Type for a multipart body of type own that is wanted as another
// type. esb does not take parts apart, so the body must be that already.
func labelMultipart(own, wanted string) (string, error) {
	mediaType, params, _ := mime.ParseMediaType(wanted)
	switch kind := payload.KindOf(wanted); {
	case isMultipart(wanted) && params["boundary"] != "":
		return wanted, nil
	case isMultipart(wanted), mediaType == "application/xop+xml", kind.IsSOAP() && kind == rootKind(own):
		return own, nil
	}
	return "", fmt.Errorf("esb cannot convert a multipart body to %s; send it with no format or messageType", cmp.Or(mediaType, wanted))
}
