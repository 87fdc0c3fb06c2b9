package message

import (
	"slices"
	"strings"

	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

// This file reads and writes why a record is parked: its [sdk.Failure] and its code.
//
// The code is a property of the record and not a field of the Failure, because a store plugin that
// was built on an earlier SDK drops the fields that it does not know, and keeps every property.

// failureCodeProperty is part of the stored format.
const failureCodeProperty = "failure-code"

func isFailureCode(p sdk.Property) bool {
	return p.Scope == OwnScope && p.Name == failureCodeProperty
}

// FailureCode returns why a record is parked, or "" if it is not.
func FailureCode(r *sdk.Record) sdk.FailureCode {
	if r.Failure == nil {
		return ""
	}
	if PredatesFailureCodes(r) {
		return codeOfText(r.Failure.Error)
	}
	return sdk.FailureCode(r.Properties[slices.IndexFunc(r.Properties, isFailureCode)].Value)
}

// PredatesFailureCodes reports whether a record was parked by the first release, which stored no code.
func PredatesFailureCodes(r *sdk.Record) bool {
	return r.Failure != nil && !slices.ContainsFunc(r.Properties, isFailureCode)
}

// codeOfText migrates a record that was parked before failures had codes. The texts are what those
// releases stored, so they stay as they are when today's errors are reworded.
func codeOfText(text string) sdk.FailureCode {
	switch {
	case strings.HasPrefix(text, "unreadable record: "):
		return sdk.UnreadableRecord
	case strings.HasPrefix(text, "the reply is not whole: "):
		return sdk.CutOffReply
	case strings.HasPrefix(text, "expired: "):
		return sdk.Expired
	case text == "the flow set SET_ROLLBACK_ONLY":
		return sdk.RolledBack
	case text == "moved by an operator":
		return sdk.MovedByOperator
	}
	return sdk.FailedAttempt
}

// WithFailure returns a copy of a record that is parked for a failure, in place of any earlier one.
// Of its attempts it keeps the history, so a processor that gets it counts from the start.
func WithFailure(r *sdk.Record, code sdk.FailureCode, f *sdk.Failure) *sdk.Record {
	parked := WithoutFailure(r).WithAttempts(AttemptsOf(r).EncodeHistory())
	parked.Failure = f
	if f != nil {
		parked.Failure = new(*f)
		parked.Failure.Error = credential.MaskSecrets(f.Error)
	}
	parked.Properties = append(parked.Properties, sdk.Property{Scope: OwnScope, Name: failureCodeProperty, Value: string(code)})
	return parked
}

// WithoutFailure returns a copy of a record that has no failure, no code and no attempts.
func WithoutFailure(r *sdk.Record) *sdk.Record {
	plain := r.WithAttempts("")
	plain.Failure = nil
	plain.Properties = slices.DeleteFunc(plain.Properties, isFailureCode)
	return plain
}

// IsDamaged reports whether a record's body is not what was sent. Such a record is never delivered
// until an operator has corrected it.
func IsDamaged(r *sdk.Record) bool {
	code := FailureCode(r)
	return code == sdk.UnreadableRecord || code == sdk.CutOffReply
}
