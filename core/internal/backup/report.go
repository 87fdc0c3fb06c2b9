package backup

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/sdk"
)

// Report is what a command found. An archive ends with the report of its backup, as JSON.
type Report struct {
	// At is when the directory was read.
	At time.Time `json:"at"`
	// Running says that a server had the directory then.
	Running bool `json:"running"`
	// Stores are those whose plugin can count what its folder holds.
	Stores []Store `json:"stores"`
	// NotIncluded names the stores that keep their messages elsewhere, as on a broker.
	NotIncluded []string `json:"notIncluded"`
	// Damage names each file by its path in the data directory.
	Damage []sdk.Damage `json:"damage"`
	// Notes say what else was left out, or could not be checked.
	Notes []string `json:"notes"`
}

// Store says how much of one store can be read.
type Store struct {
	sdk.StoreReport
	Class string `json:"class"`
}

// WayOut is what to do about damage.
const WayOut = datadir.WayOut

// withLists makes an empty list [] in JSON, and not null.
func (r Report) withLists() Report {
	r.Stores = append([]Store{}, r.Stores...)
	r.NotIncluded = append([]string{}, r.NotIncluded...)
	r.Damage = append([]sdk.Damage{}, r.Damage...)
	r.Notes = append([]string{}, r.Notes...)
	return r
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// addDamage takes a [datadir.DamageError] into the report, and returns any other error.
func (r *Report) addDamage(dir string, err error) error {
	damage, isDamage := errors.AsType[*datadir.DamageError](err)
	if !isDamage {
		return err
	}
	file, err := filepath.Rel(dir, damage.Path)
	r.Damage = append(r.Damage, sdk.Damage{File: file, Problem: damage.Problem})
	return err
}
