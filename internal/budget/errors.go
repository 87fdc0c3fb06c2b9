package budget

import (
	"errors"
	"fmt"

	"github.com/esb/esb/internal/units"
)

var (
	// ErrBusy is wrapped by every failure for lack of esb's own resources: memory, files or Wasm
	// instances. It says nothing against the message, which may be tried again at no cost.
	ErrBusy = errors.New("esb is busy")
	// ErrTooLarge is wrapped by the failures of work that would not fit an idle server either.
	ErrTooLarge = errors.New("the message is too large")
)

// LimitError is a refusal that names its limit and nothing else, so a caller may be shown it.
type LimitError struct {
	// Needed is what the claim would have held, had a take that failed with [ErrBusy] succeeded.
	Needed int64

	kind error
	text string
}

func (e *LimitError) Error() string { return e.text }

// Unwrap returns [ErrBusy] or [ErrTooLarge].
func (e *LimitError) Unwrap() error { return e.kind }

// TooLargef returns an error that wraps [ErrTooLarge], with a text that names the limit.
func TooLargef(format string, args ...any) error {
	return &LimitError{kind: ErrTooLarge, text: fmt.Sprintf(format, args...)}
}

func (a *Account) refuseBusy(needed int64) error {
	a.busy.Add(1)
	text := fmt.Sprintf("esb is busy: other messages are using the memory that --max-memory allows, %s", units.Size(a.limit))
	return &LimitError{Needed: needed, kind: ErrBusy, text: text}
}

func (a *Account) refuseTooLarge() error {
	a.tooLarge.Add(1)
	return TooLargef("the message needs more than %s of memory, which is half of --max-memory", units.Size(a.MaxClaim()))
}
