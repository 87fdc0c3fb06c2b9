package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/search"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/sdk"
)

// This file checks a corrected message before anything is changed.

// previewCorrection checks a correction without taking its message, for a dry run and so that a bad one
// disturbs no processor. A message that the store does not show is checked when it is taken.
func (j *job) previewCorrection(ctx context.Context) error {
	if j.Correction == nil || j.source.Browser == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r, err := j.source.Browser.Find(ctx, j.IDs[0])
	if err != nil {
		return nil
	}
	return j.checkCorrection(r)
}

// checkCorrection returns nil if a record may be sent once it is corrected.
func (j *job) checkCorrection(was *sdk.Record) error {
	r := j.Correction.apply(was)
	addsMask := j.Correction.replacesBody() && search.CountMasks(r) > search.CountMasks(was)
	if addsMask && search.IsShownMasked(was) {
		// Force is for a body that does not parse, and whoever gives it may not have seen the mask.
		return refuse(http.StatusBadRequest,
			"the body has the mask that esb shows in place of a secret; nothing was changed, so give the real value")
	}
	neverHadBody := len(r.Body) == 0 && len(was.Body) == 0
	if j.Correction.Force || neverHadBody {
		return nil
	}
	if addsMask {
		// It may have been made from an original, or before a restart at which esb forgot the secret.
		return refuse(http.StatusUnprocessableEntity,
			"the body has %s, which esb shows in place of a secret; nothing was changed, so give the real value or force the replay", credential.Masked)
	}
	env, leave := j.Enter()
	defer leave()
	memory := env.Memory.NewClaim()
	defer memory.Release()
	m := env.FromRecord(r)
	m.ChargeTo(memory)
	err := parseBody(m)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, budget.ErrBusy):
		return fmt.Errorf("%w: the correction cannot be checked now: %w", sdk.ErrUnavailable, err)
	}
	return refuse(http.StatusUnprocessableEntity, "%v; nothing was changed, so mend it or force the replay", err)
}

// parseBody reads a body as a mediator would. It passes those whose type says nothing that esb can check.
func parseBody(m *message.Message) error {
	body := &m.Payload
	kind := body.Kind()
	isStructured := kind == payload.JSON || kind.IsXML()
	namesCharset := kind == payload.Text && body.Charset() != ""
	switch {
	case isStructured && body.Empty():
		return errors.New("the body is empty, and its type is JSON or XML")
	case !isStructured && !namesCharset:
		return nil
	}
	if err := decodeBody(body); err != nil {
		return err
	}
	switch {
	case kind == payload.JSON:
		_, err := body.JSON()
		return err
	case kind.IsXML():
		_, err := body.Envelope()
		// Having been parsed, the body knows whether it has an envelope of its own.
		if err == nil && m.IsSOAP() && !body.Kind().IsSOAP() {
			return errors.New("the body is not SOAP: it has no envelope")
		}
		return err
	}
	return nil
}

// decodeBody checks that a body unpacks, and is text in its charset.
func decodeBody(body *payload.Payload) error {
	// The parser's own errors for these two would quote a header's value.
	_, encoding := body.Labels()
	if !slices.Contains([]string{"", "identity", "gzip", "x-gzip", "deflate"}, strings.ToLower(strings.TrimSpace(encoding))) {
		return errors.New("its Content-Encoding is neither gzip nor deflate, so the body cannot be checked")
	}
	label := body.Charset()
	if _, err := charset.Decode(nil, label); err != nil {
		return errors.New("the charset in its Content-Type is not known")
	}
	text, err := body.UTF8()
	if err != nil {
		return err
	}
	if label == "" && body.Kind().IsXML() {
		label = charset.DeclaredIn(text)
	}
	// A decoder puts this character in place of bytes that mean nothing. Only a Unicode charset has it as its own.
	at := bytes.IndexRune(text, '\uFFFD')
	if _, err := charset.Encode(string(utf8.RuneError), label); at >= 0 && err != nil {
		return fmt.Errorf("line %d of the body has a byte that its charset lacks", 1+bytes.Count(text[:at], []byte("\n")))
	}
	return nil
}
