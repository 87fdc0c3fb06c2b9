package message_test

import (
	"slices"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

func TestTheStoredMarksOfACorrectionStayAsTheyAre(t *testing.T) {
	// The name starts with the SHA-256 of the ID.
	const name = "ca978112ca1bbdca0123456789abcdef"
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	stored := &sdk.Record{ID: "a", Properties: []sdk.Property{
		{Scope: "esb", Name: "corrected", Value: "2026-01-02T03:04:05Z"},
		{Scope: "esb", Name: "original", Value: name},
	}}
	if message.OriginalName(stored) != name || !message.CorrectedAt(stored).Equal(at) {
		t.Errorf("read %q at %v", message.OriginalName(stored), message.CorrectedAt(stored))
	}
	if again := message.WithCorrection(stored, at, name); !slices.Equal(again.Properties, stored.Properties) {
		t.Errorf("wrote %v", again.Properties)
	}
}
