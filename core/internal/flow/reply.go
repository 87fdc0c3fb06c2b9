package flow

import (
	"time"

	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/refusal"
	"github.com/esb/esb/sdk"
)

// RetryAfter is the wait that the reply asks for, or 0.
func (r *Reply) RetryAfter() time.Duration { return refusal.RetryAfter(sdk.Headers(r.Header)) }

// ShownHeader returns the headers that a processor may see.
func (r *Reply) ShownHeader() sdk.Headers { return refusal.Header(r.Header) }

// excerpt returns what a processor may see of the body.
func (r *Reply) excerpt() []byte {
	text := refusal.Body(r.Body, r.Header.Get("Content-Encoding"))
	// The excerpt is stored with the message, and a backend may have quoted the secret that it refused.
	mask := credential.MaskSecrets
	if r.Shortened || len(text) == sdk.MaxReply {
		mask = credential.MaskCutSecrets
	}
	masked := mask(string(text))
	if masked == string(text) {
		return text
	}
	// A mask is longer than a short secret.
	return []byte(masked[:min(len(masked), sdk.MaxReply)])
}
