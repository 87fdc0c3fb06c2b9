// Command doorman is a handler that wants a word in a header, and takes the caller's name from the body.
package main

import (
	"context"
	"crypto/subtle"

	"github.com/esb/esb/sdk"
)

func main() {
	sdk.Serve(sdk.Plugin{
		Description: sdk.Description{
			Name: "doorman", Kind: sdk.KindMediator, Version: "1", Classes: []string{"com.example.Doorman"},
			Params: []sdk.Param{{Name: "word", Type: sdk.String, Secret: true, Required: true}},
		},
		NewMediator: func(p sdk.Params) (sdk.Mediator, error) { return doorman{word: []byte(p["word"])}, nil },
	})
}

type doorman struct{ word []byte }

func (d doorman) Mediate(_ context.Context, m sdk.Message) error {
	if m.Header("X-Do") == "panic" {
		panic("out of tea")
	}
	if subtle.ConstantTimeCompare([]byte(m.Header("X-Word")), d.word) != 1 {
		m.Respond(401)
		return nil
	}
	m.RemoveHeader("X-Word")
	name, err := m.JSONPath("$.from")
	m.SetProperty("ESB_CALLER", name)
	return err
}
