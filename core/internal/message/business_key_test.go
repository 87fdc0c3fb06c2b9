package message_test

import (
	"testing"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

func TestAValueThatHoldsACredentialIsNoBusinessKey(t *testing.T) {
	r := &sdk.Record{
		To:         "/orders?sig=in-a-query",
		Headers:    []sdk.Header{{Name: "Authorization", Value: "Bearer 12345678"}, {Name: "X-Order", Value: "order-4711"}},
		Properties: []sdk.Property{{Name: "password", Value: "in a property"}},
	}
	for value, want := range map[string]string{
		"order-4711": "order-4711", "2345678": "2345678",
		"12345678": "", "a-12345678-b": "", "in-a-query": "", "in a property": "", "http://me:mine@shop": "",
	} {
		if got := message.BusinessKey(message.WithBusinessKey(r, value)); got != want {
			t.Errorf("%q gives the key %q, want %q", value, got, want)
		}
	}
}
