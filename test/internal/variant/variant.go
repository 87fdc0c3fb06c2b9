// Package variant makes other versions of the Badger store and the forwarding processor, some of them
// flawed, for tests of upgrades. It needs Linux.
//
// One program is compiled. A variant is a copy of it with a trailer that says what to be, which is much
// quicker than linking each.
package variant

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/esb/esb/test/build"
)

// The plugins that have variants.
const (
	Store     = "badger"
	Processor = "forwarding"
)

// Flaw is what is wrong with a variant. To open is OpenStore for the store, and NewProcessor for the processor.
type Flaw string

// The flaws.
const (
	None Flaw = ""
	// Hangs never returns from opening, even if it is cancelled.
	Hangs Flaw = "hangs"
	// HangsWithLock is for the store, which first opens its database and so takes the directory's lock.
	HangsWithLock Flaw = "hangs with the lock"
	// Crashes ends the process as it opens. The store has opened its database by then.
	Crashes Flaw = "crashes"
	// CrashesSoon opens and works for a moment, in each of its processes.
	CrashesSoon Flaw = "crashes soon"
)

// Variant is a version of a plugin.
type Variant struct {
	Plugin  string
	Version string
	Flaw    Flaw
	// Tally names a file that grows by a byte each time that the flaw shows.
	Tally string
}

const (
	trailerMark = "esb-variant:"
	trailerSize = 4096
)

// Build compiles the program that [Variant.Write] copies.
func Build(dir string) (string, error) {
	return build.Plain(dir, "test/internal/variant/testdata/plugin")
}

// Write makes the variant's program at path.
func (v Variant) Write(built, path string) error {
	program, err := os.ReadFile(built)
	if err != nil {
		return err
	}
	description, err := json.Marshal(v)
	if err != nil {
		return err
	}
	program = fmt.Appendf(program, "%-*s", trailerSize, trailerMark+string(description))
	return os.WriteFile(path, program, 0o700)
}

// OfProcess returns the variant that a process runs, or the zero value if it runs another program.
func OfProcess(pid int) (Variant, error) {
	program, err := os.Open(fmt.Sprintf("/proc/%d/exe", pid))
	if err != nil {
		return Variant{}, err
	}
	defer program.Close()
	_, err = program.Seek(-trailerSize, io.SeekEnd)
	if err != nil {
		return Variant{}, err
	}
	trailer, err := io.ReadAll(program)
	if err != nil {
		return Variant{}, err
	}
	var v Variant
	description, found := bytes.CutPrefix(trailer, []byte(trailerMark))
	if found {
		err = json.Unmarshal(description, &v)
	}
	return v, err
}

// NoteFlaw adds to the tally.
func (v Variant) NoteFlaw() error {
	tally, err := os.OpenFile(v.Tally, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = tally.WriteString(".")
	return errors.Join(err, tally.Close())
}

// TimesShown says how often the variant has hung or crashed.
func (v Variant) TimesShown() int {
	tally, _ := os.ReadFile(v.Tally) // There is no file before the first time.
	return len(tally)
}
