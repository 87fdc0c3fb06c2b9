package message

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/sdk"
)

// This file marks a record that an operator has corrected. Both properties are part of the stored format.

const (
	// correctedProperty holds the time of the last correction.
	correctedProperty = "corrected"
	// originalProperty names the file that has the message as it was before the first.
	originalProperty = "original"
)

// IsCorrectionMark reports whether a property is one that [WithCorrection] adds.
func IsCorrectionMark(p sdk.Property) bool {
	return p.Scope == OwnScope && (p.Name == correctedProperty || p.Name == originalProperty)
}

func correctionMark(r *sdk.Record, name string) string {
	for _, p := range r.Properties {
		if p.Scope == OwnScope && p.Name == name {
			return p.Value
		}
	}
	return ""
}

// CorrectedAt returns when an operator last corrected a record, or the zero time.
func CorrectedAt(r *sdk.Record) time.Time {
	text := correctionMark(r, correctedProperty)
	isInherited := correctionMark(r, originalProperty) != OriginalName(r)
	if text == "" || isInherited {
		return time.Time{}
	}
	at, _ := time.Parse(time.RFC3339Nano, text) // What does not parse is no correction.
	return at
}

// OriginalName returns the name under which a corrected record's original is kept, or "". A reply, or a
// part that a flow has made of the message, inherits the marks but has another ID, and so has no original.
func OriginalName(r *sdk.Record) string {
	name := correctionMark(r, originalProperty)
	if name == "" || !strings.HasPrefix(name, originalPrefix(r.ID)) {
		return ""
	}
	return name
}

// NewOriginalName returns 32 hex digits. Half are random, since two messages may have one ID.
func NewOriginalName(id string) string {
	random := make([]byte, 8)
	_, _ = rand.Read(random) // It never fails.
	return fmt.Sprintf("%s%x", originalPrefix(id), random)
}

func originalPrefix(id string) string {
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%x", sum[:8])
}

// WithCorrection returns a copy of a record that says when it was corrected, and where its original is.
func WithCorrection(r *sdk.Record, at time.Time, original string) *sdk.Record {
	marked := *r
	marked.Properties = append(slices.DeleteFunc(slices.Clone(r.Properties), IsCorrectionMark),
		sdk.Property{Scope: OwnScope, Name: correctedProperty, Value: at.UTC().Format(time.RFC3339Nano)},
		sdk.Property{Scope: OwnScope, Name: originalProperty, Value: original},
	)
	return &marked
}

// WithoutChosenType returns a copy of a record without the properties by which a flow chose its type.
// They would overrule a corrected Content-Type, and have the body converted when it is sent.
func WithoutChosenType(r *sdk.Record) *sdk.Record {
	plain := *r
	plain.Properties = slices.DeleteFunc(slices.Clone(r.Properties), isTypeOfBody)
	return &plain
}
