package endpoint

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/credential"
)

// signingCopies is how many copies of a body the library holds while it signs it.
const signingCopies = 3

var errSigningSecret = errors.New("the secret of <sign> is not base64, with or without whsec_ before it; `openssl rand -base64 32` makes one")

// signer is a <sign>, which signs requests as Standard Webhooks specifies.
type signer struct {
	secret setting
	// webhook is nil if each message has its own secret.
	webhook *standardwebhooks.Webhook
}

func buildSigner(e *config.Element) *signer {
	written := e.Attr("secret")
	s := &signer{secret: readSecret(written, e)}
	if s.secret.text == "" {
		return s
	}
	credential.Remember(strings.TrimPrefix(s.secret.text, "whsec_"))
	var err error
	s.webhook, err = standardwebhooks.NewWebhook(s.secret.text)
	if err != nil {
		written.Invalid("%v", errSigningSecret)
	}
	return s
}

func (s *signer) resolve(mc *flow.Context) (string, *standardwebhooks.Webhook, error) {
	values := settingReader{mc: mc}
	secret := values.read(s.secret)
	if s.webhook != nil || values.err != nil {
		return secret, s.webhook, values.err
	}
	webhook, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return "", nil, errSigningSecret
	}
	return secret, webhook, nil
}

// removeWebhookHeaders removes what a message has of an earlier sender's signature.
func removeWebhookHeaders(header http.Header) {
	for name := range header {
		if strings.HasPrefix(name, "Webhook-") {
			delete(header, name)
		}
	}
}

// webhookID is a request's ESB-Message-Id. A batch has none, and gets an ID that is made from those
// of its messages, so that a receiver never takes other messages for its repeat.
func webhookID(header http.Header, call flow.Call) string {
	id := header[message.Spell(flow.IDHeader)]
	ids := header[idsHeader] //nolint:staticcheck // A batch sets it in this spelling.
	switch {
	case len(id) > 0 && id[0] != "":
		return id[0]
	case len(ids) > 0:
		return flow.DeriveID(ids[0], "batch")
	}
	return call.ID
}

// sign sets the three headers of a signature, and returns the value of the last.
func sign(mc *flow.Context, webhook *standardwebhooks.Webhook, header http.Header, id string, body []byte) (string, error) {
	memory := mc.Memory().Branch()
	defer memory.Release()
	err := memory.Take(signingCopies * int64(len(body)))
	if err != nil {
		return "", err
	}
	now := time.Now()
	signature, err := webhook.Sign(id, now, body)
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return signature, err
}
