package admin

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/sdk"
)

// This file reads a correction, and applies it to a record. Errors are logged, so none quotes a header's value.

const (
	maxCorrectedHeaders     = 100
	maxCorrectedHeaderBytes = 64 << 10
)

// Correction changes the one message of a replay.
type Correction struct {
	// Body is nil if the body stays as it is.
	Body []byte
	// Headers replace those of the same names. An empty value removes one.
	Headers []sdk.Header
	// Force skips the check of the body.
	Force bool
}

// readCorrection returns nil if the request corrects nothing.
func readCorrection(c adminapi.Correction, o Order) (*Correction, error) {
	correctsNothing := c.Body == nil && c.BodyBase64 == nil && len(c.Headers) == 0
	switch {
	case correctsNothing && c.Force:
		return nil, refuse(http.StatusBadRequest, `"force" goes with a correction: "body", "bodyBase64" or "headers"`)
	case correctsNothing:
		return nil, nil
	case c.Body != nil && c.BodyBase64 != nil:
		return nil, refuse(http.StatusBadRequest, `give one of "body" and "bodyBase64"`)
	case o.Verb != Replay || len(o.IDs) != 1:
		return nil, refuse(http.StatusBadRequest, `"body", "bodyBase64" and "headers" correct the one message of a replay; name it in "ids"`)
	}
	headers, err := readCorrectedHeaders(c.Headers)
	if err != nil {
		return nil, err
	}
	correction := &Correction{Body: c.BodyBase64, Headers: headers, Force: c.Force}
	if c.Body != nil {
		correction.Body = append([]byte{}, *c.Body...)
	}
	return correction, nil
}

func readCorrectedHeaders(given map[string]string) ([]sdk.Header, error) {
	if len(given) > maxCorrectedHeaders {
		return nil, refuse(http.StatusBadRequest, "correct at most %d headers at once", maxCorrectedHeaders)
	}
	var headers []sdk.Header
	size := 0
	for _, name := range slices.Sorted(maps.Keys(given)) {
		h := sdk.Header{Name: name, Value: strings.Trim(given[name], " \t")}
		size += len(h.Name) + len(h.Value)
		if size > maxCorrectedHeaderBytes {
			return nil, refuse(http.StatusBadRequest, "the corrected headers are larger than %s", units.Size(maxCorrectedHeaderBytes))
		}
		if err := checkCorrectedHeader(h); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(headers, isHeader(name)) {
			return nil, refuse(http.StatusBadRequest, "the header %.100q is given twice; names ignore case", name)
		}
		headers = append(headers, h)
	}
	return headers, nil
}

func checkCorrectedHeader(h sdk.Header) error {
	canonical := http.CanonicalHeaderKey(h.Name)
	var problem string
	switch {
	case !httpguts.ValidHeaderFieldName(h.Name):
		// What follows a colon is likely a value.
		name, _, _ := strings.Cut(h.Name, ":")
		return refuse(http.StatusBadRequest, "the header that starts %.100q has no valid name; use letters, digits and hyphens", name)
	case !message.IsEndToEnd(canonical):
		problem = "belongs to a connection and not to the message, so it cannot be corrected"
	case strings.HasPrefix(canonical, "Esb-"):
		problem = "is esb's own, so it cannot be corrected"
	case !httpguts.ValidHeaderFieldValue(h.Value):
		problem = "has a line break or a control character in its value"
	case strings.Contains(h.Value, credential.Masked):
		problem = "has the mask that esb shows in place of a credential; give the real value, or leave the header out to keep it"
	case canonical == "Content-Type" && h.Value != "" && !isMediaType(h.Value):
		problem = "needs a media type, such as application/json"
	default:
		return nil
	}
	return refuse(http.StatusBadRequest, "the header %.100q %s", h.Name, problem)
}

func isMediaType(value string) bool {
	mediaType, _, err := payload.ParseMediaType(value)
	return err == nil && strings.Contains(mediaType, "/")
}

func isHeader(name string) func(sdk.Header) bool {
	return func(h sdk.Header) bool { return strings.EqualFold(h.Name, name) }
}

func (c *Correction) replacesBody() bool { return c != nil && c.Body != nil }

// apply returns a corrected copy of a record.
func (c *Correction) apply(was *sdk.Record) *sdk.Record {
	r := new(*was)
	r.Headers = slices.Clone(r.Headers)
	r.Properties = slices.Clone(r.Properties)
	if c.replacesBody() {
		r.Body = c.Body
		// These describe the old bytes. The correction's own headers may describe the new.
		r.Headers = slices.DeleteFunc(r.Headers, func(h sdk.Header) bool {
			return strings.EqualFold(h.Name, "Content-Encoding") || message.IsDigest(h.Name, h.Value)
		})
	}
	for _, h := range c.Headers {
		replaceHeader(r, h)
	}
	if slices.ContainsFunc(c.Headers, isHeader("Content-Type")) {
		r = message.WithoutChosenType(r)
	}
	return r
}

// replaceHeader keeps a header's spelling, and its type if the value suits that, since a broker's clients go by both.
func replaceHeader(r *sdk.Record, h sdk.Header) {
	if at := slices.IndexFunc(r.Headers, isHeader(h.Name)); at >= 0 {
		h.Name = r.Headers[at].Name
	}
	r.Headers = slices.DeleteFunc(r.Headers, isHeader(h.Name))
	if h.Value != "" {
		r.Headers = append(r.Headers, h)
	}
	r.Properties = slices.DeleteFunc(r.Properties, func(p sdk.Property) bool {
		return p.Scope == sdk.HeaderScope && strings.EqualFold(p.Name, h.Name) && !suitsType(h.Value, p.Type)
	})
}

func suitsType(value, synapseType string) bool {
	var err error
	switch synapseType {
	case "BOOLEAN":
		return value == "true" || value == "false"
	case "BYTE":
		_, err = strconv.ParseInt(value, 10, 8)
	case "SHORT":
		_, err = strconv.ParseInt(value, 10, 16)
	case "INTEGER":
		_, err = strconv.ParseInt(value, 10, 32)
	case "LONG":
		_, err = strconv.ParseInt(value, 10, 64)
	case "FLOAT":
		_, err = strconv.ParseFloat(value, 32)
	case "DOUBLE":
		_, err = strconv.ParseFloat(value, 64)
	default:
		return false
	}
	return err == nil
}
