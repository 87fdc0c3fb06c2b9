package config

import (
	"errors"
	"os"

	"github.com/esb/esb/core/internal/secrets"
	"github.com/esb/esb/sdk"
)

// UseSecrets says where the load finds secrets and variables besides the environment, and reads the
// env file. Call it after [Report.ExcuseUnset]. It returns false after reporting what cannot be read.
func (r *Report) UseSecrets(paths secrets.Paths) bool {
	r.source = &secrets.Source{Paths: paths}
	usable := true
	check := func(flag, path string, err error) {
		switch {
		case err == nil:
		case r.standIns != nil && (errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission)):
			r.excused = append(r.excused, path)
		default:
			r.Add(path, Error, sdk.Invalid, "%s cannot be read: %v", flag, err)
			usable = false
		}
	}
	err := r.source.CheckDir()
	check("--secrets", paths.Dir, err)
	if err != nil {
		r.source.Dir = ""
	}
	check("--env-file", paths.EnvFile, r.source.ReadEnvFile())
	return usable
}

// Source returns the secrets and the variables of the load.
func (p Pos) Source() *secrets.Source {
	r := p.file.report
	if r.source == nil {
		r.source = new(secrets.Source)
	}
	return r.source
}

// UsersFile returns the path that --users gives, or "". It is the operator's own choice, so it is
// read as it is, and not looked for by [Pos.Locate]. --watch follows it.
func (p Pos) UsersFile() string { return p.Source().Users }
