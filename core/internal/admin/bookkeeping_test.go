package admin

import (
	"testing"

	coremessage "github.com/esb/esb/core/internal/message"
)

func TestAnOperatorSeesOnlyAMessagesOwnProperties(t *testing.T) {
	m := coremessage.New(1 << 20)
	m.SetProperty(coremessage.Default, "saved", coremessage.Written(`{"a":1}`))
	r, err := m.Record("id", "")
	if err != nil || len(r.Properties) != 2 {
		t.Fatalf("the record %+v, error %v", r, err)
	}
	if shown := messageJSON(r).Properties; len(shown) != 1 || shown[0].Name != "saved" || shown[0].Type != "STRING" {
		t.Errorf("got %+v", shown)
	}
}
