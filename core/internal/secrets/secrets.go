// Package secrets reads what a configuration takes from outside its files: the folder of --secrets,
// the file of --env-file, and the environment. Each load has a [Source] of its own and nothing is
// written to the environment, so a refused load changes nothing, and a running one keeps its values.
package secrets

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/esb/esb/internal/credential"
)

// adminToken is the one name that no configuration can read: whoever deploys one may hold only a session.
const adminToken = "ESB_ADMIN_TOKEN"

// Paths are the flags --secrets, --env-file and --users. Any may be empty.
type Paths struct {
	Dir, EnvFile, Users string
}

// Source is the secrets and the variables of one load. Its zero value has only the environment. Any
// number of goroutines may call [Source.Variable]; the other methods are for the load alone.
type Source struct {
	Paths
	variables map[string]string
	// files has the secrets that were read, so that all uses of one in a load agree.
	files map[string]string
	// all is nil until [Source.All] has been called.
	all map[string]string
}

// Place is where a secret is looked for.
type Place int

// The places.
const (
	FileOrVariable Place = iota
	FileOnly
	VariableOnly
)

// UnsetError says that a secret is missing or empty.
type UnsetError struct{ message string }

func (e UnsetError) Error() string { return e.message }

func unset(format string, args ...any) error { return UnsetError{fmt.Sprintf(format, args...)} }

// Variable returns a variable of the env file, or else of the environment. The file wins because
// only it can change while esb runs.
func (s *Source) Variable(name string) (string, bool) {
	if value, found := s.variables[name]; found {
		return value, true
	}
	return os.LookupEnv(name)
}

// Secret returns a secret, which is never empty, and has it masked.
func (s *Source) Secret(alias string, place Place) (string, error) {
	value, err := s.find(alias, place)
	if err != nil {
		return "", err
	}
	credential.Remember(value)
	return value, nil
}

func (s *Source) find(alias string, place Place) (string, error) {
	err := checkAlias(alias)
	if err != nil {
		return "", err
	}
	if place != VariableOnly && s.Dir != "" {
		value, err := s.file(alias)
		if !errors.Is(err, os.ErrNotExist) {
			return value, err
		}
	}
	if place != FileOnly {
		value, found := s.Variable(alias)
		if found && strings.TrimSpace(value) == "" {
			return "", unset("its variable is empty; give it a value")
		}
		if found {
			return value, nil
		}
	}
	switch {
	case place == VariableOnly:
		return "", unset("no variable has that name; set it in the environment or in --env-file")
	case place == FileOnly && s.Dir == "":
		return "", unset("it is a file; name its folder with --secrets, which for Docker is /run/secrets")
	case place == FileOnly:
		return "", unset("%s has no file of that name; add it", s.Dir)
	case s.Dir == "":
		return "", unset("no variable has that name; set one, or put a file of that name in a folder, and name that with --secrets")
	}
	return "", unset("%s has no file of that name, and no variable has it; add one of the two", s.Dir)
}
