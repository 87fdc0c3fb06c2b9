package core

import (
	"path/filepath"

	"github.com/esb/esb/core/internal/secrets"
)

// SecretPaths has the flags --secrets, --env-file and --users in the fields Dir, EnvFile and Users.
// Any may be empty. Each load reads them again.
type SecretPaths = secrets.Paths

// secretFiles lists the files that --watch follows for secrets.
func secretFiles(paths SecretPaths) []string {
	files := []string{paths.EnvFile, paths.Users}
	if paths.Dir == "" {
		return files
	}
	aliases, _ := secrets.Aliases(paths.Dir) // a load that needs them says what is wrong
	for _, alias := range aliases {
		files = append(files, filepath.Join(paths.Dir, alias))
	}
	return files
}
