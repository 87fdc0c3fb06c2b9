package backup

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/load"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// spareFolder is where a salvage puts the deployed files that are intact, and no longer deployed.
const spareFolder = "not-deployed"

func (r *reading) readSmallFiles() error {
	for _, read := range []func() error{r.readCatalogue, r.readStates, r.readDeployed, r.readToken} {
		if err := read(); err != nil {
			return err
		}
	}
	return nil
}

// noteSalvaged says what a salvage made of some damage.
func (r *reading) noteSalvaged(format string, args ...any) {
	if r.purpose == salvaging {
		r.report.note(format, args...)
	}
}

func (r *reading) readCatalogue() error {
	content, losses, err := store.CopyCatalogue(r.Dir, func(name string) (config.Class, bool) {
		plugin := findPlugin(r.Plugins, name)
		return config.Class{Plugin: plugin}, plugin.Name != ""
	})
	if err != nil {
		return err
	}
	r.files[datadir.StoresFile] = content
	for _, loss := range losses {
		if err := r.addDamage(loss); err != nil {
			return err
		}
		if filepath.Base(loss.Path) == datadir.StoresFile {
			r.noteSalvaged("the list of stores is lost; esb finds those named here again, and any other once it is configured")
		}
	}
	return nil
}

func (r *reading) readStates() error {
	content, problem := delivery.CopyStates(r.Dir)
	if content != nil {
		r.files[datadir.StatesFile] = content
	}
	if problem != nil {
		r.noteSalvaged("the processors' states are lost, but for any that could be made out; a processor that was paused or deactivated may start as its is.active says")
	}
	return r.addDamage(problem)
}

func (r *reading) readDeployed() error {
	found, err := load.CopyDeployments(r.Dir)
	if err != nil {
		return err
	}
	maps.Copy(r.files, found.Files)
	for _, problem := range found.Damage {
		if err := r.addDamage(problem); err != nil {
			return err
		}
	}
	if len(found.Damage) > 0 && found.Files[datadir.DeployedFile] == nil {
		r.noteSalvaged("the list of deployments is lost, so the configuration's files run alone, with any artifact of theirs that was undeployed or replaced")
	}
	for _, id := range found.Lost {
		r.noteSalvaged("the deployment of the %s %q is lost; deploy it again from your own copy", id.Kind, id.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(found.Spare)) {
		path := filepath.Join(spareFolder, name)
		r.files[path] = found.Spare[name]
		r.noteSalvaged("%s in the new directory is intact, but no longer deployed; give it to `esb deploy`", path)
	}
	return nil
}

// readToken leaves the admin token out of a backup, which must not be a key to the server.
func (r *reading) readToken() error {
	if r.purpose == backingUp {
		return nil
	}
	token, err := datadir.ReadToken(r.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, fs.ErrPermission):
		return err
	case err != nil || strings.ContainsFunc(token, isControl):
		r.report.Damage = append(r.report.Damage, sdk.Damage{File: datadir.TokenFile, Problem: "holds no token (delete it, and the next start makes a new one)"})
	default:
		r.files[datadir.TokenFile] = []byte(token + "\n")
	}
	return nil
}

// isControl finds what an HTTP header cannot carry.
func isControl(c rune) bool { return c < ' ' || c == 0x7f }
