// Command mask is a mediator that hides the values of named fields of a JSON body, at any depth.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/esb/esb/sdk"
)

func main() { sdk.Serve(plugin) }

var plugin = sdk.Plugin{
	Description: sdk.Description{
		Name: "mask", Kind: sdk.KindMediator, Version: "1.0.0", Summary: "Masks fields of a JSON body",
		Params: []sdk.Param{{Name: "fields", Required: true, Help: "the names to mask, in any letter case, separated by commas"}},
	},
	NewMediator: func(p sdk.Params) (sdk.Mediator, error) { return mask(strings.Split(p["fields"], ",")), nil },
}

type mask []string

// Mediate cuts the values out of the text, so that every other byte stays as it was.
func (fields mask) Mediate(_ context.Context, m sdk.Message) error {
	text, err := m.Text()
	if err != nil || text == "" {
		return err
	}
	if !json.Valid([]byte(text)) {
		return errors.New("the body is not JSON, so it cannot be masked")
	}
	var out []byte
	copied := 0
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	for token, err := d.Token(); err == nil; token, err = d.Token() {
		name, isText := token.(string)
		isKey := isText && strings.HasPrefix(strings.TrimSpace(text[d.InputOffset():]), ":")
		if isKey && slices.ContainsFunc(fields, func(f string) bool { return strings.EqualFold(strings.TrimSpace(f), name) }) {
			var value json.RawMessage
			if err := d.Decode(&value); err != nil {
				return err
			}
			end := int(d.InputOffset())
			out, copied = append(append(out, text[copied:end-len(value)]...), `"***"`...), end
		}
	}
	if copied > 0 {
		m.SetBody(append(out, text[copied:]...), "")
	}
	return nil
}
