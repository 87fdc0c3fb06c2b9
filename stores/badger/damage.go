package badger

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/esb/esb/sdk"
)

const (
	isMissing     = "is missing"
	failsChecksum = "fails its checksum"

	wayOut = "`esb data salvage --to DIR` copies all that is readable to a new data directory, and `esb data restore` puts back a backup"
)

// damageList holds each damage once. A missing file is reported for every record that it had.
type damageList struct {
	all  []sdk.Damage
	seen map[sdk.Damage]bool
}

func (l *damageList) add(damage sdk.Damage) {
	if l.seen[damage] {
		return
	}
	if l.seen == nil {
		l.seen = map[sdk.Damage]bool{}
	}
	l.seen[damage] = true
	l.all = append(l.all, damage)
}

// describeDamage names the first few files.
func describeDamage(dir string, damage []sdk.Damage) string {
	const shown = 3
	var parts []string
	for _, one := range damage[:min(len(damage), shown)] {
		parts = append(parts, filepath.Join(dir, one.File)+" "+one.Problem)
	}
	if len(damage) > shown {
		parts = append(parts, fmt.Sprintf("`esb data check` names %d more", len(damage)-shown))
	}
	return strings.Join(parts, "; ")
}

// refusal is why a damaged database is not opened.
func refusal(dir string, damage []sdk.Damage) error {
	return fmt.Errorf("its data is damaged, and no file was changed: %s. Put back any file that was moved. Otherwise, %s",
		describeDamage(dir, damage), wayOut)
}

// fail records damage that is found while the database is open, and returns it as an error. From then
// on nothing is accepted and no file is deleted. The process goes on, since it can still deliver what
// is readable, even from files that have been removed.
func (d *database) fail(damage sdk.Damage) error {
	if d.damage.CompareAndSwap(nil, &damage) {
		d.log.Error("the Badger store is damaged and accepts no more messages", "error", d.fault())
	}
	return d.unavailable(damage)
}

// fault returns the first error of [database.fail], or nil.
func (d *database) fault() error {
	damage := d.damage.Load()
	if damage == nil {
		return nil
	}
	return d.unavailable(*damage)
}

func (d *database) unavailable(damage sdk.Damage) error {
	return fmt.Errorf("%w: %s. Let esb deliver what it still can, and then stop it; %s",
		sdk.ErrUnavailable, describeDamage(d.dir, []sdk.Damage{damage}), wayOut)
}

// keysAreLost is the damage of queued records that no table or write-ahead log has.
func keysAreLost(store string) sdk.Damage {
	return sdk.Damage{File: "*" + tableSuffix, Problem: fmt.Sprintf("cannot give the keys of messages that store %q holds", store)}
}
