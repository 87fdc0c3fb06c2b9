// Command sign is a mediator that sets a header to the HMAC-SHA256 of the body.
package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"

	"github.com/esb/esb/sdk"
)

func main() { sdk.Serve(plugin) }

var plugin = sdk.Plugin{
	Description: sdk.Description{
		Name: "sign", Kind: sdk.KindMediator, Version: "1.0.0", Summary: "Signs the body with HMAC-SHA256",
		Params: []sdk.Param{
			{Name: "secret", Required: true, Secret: true, Help: "the key that the backend shares"},
			{Name: "header", Default: "X-Signature", Help: "takes the signature, in hexadecimal"},
		},
	},
	NewMediator: func(p sdk.Params) (sdk.Mediator, error) { return signer{[]byte(p["secret"]), p["header"]}, nil },
}

type signer struct {
	secret []byte
	header string
}

func (s signer) Mediate(_ context.Context, m sdk.Message) error {
	// Body, and not Text: the backend checks the bytes that it receives.
	body, err := m.Body()
	if err != nil {
		return err
	}
	mac := hmac.New(sha256.New, s.secret)
	mac.Write(body)
	m.SetHeader(s.header, hex.EncodeToString(mac.Sum(nil)))
	return nil
}
