package load

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/datadir"
)

// DeploymentsCopy is what can be read of a data directory's deployments.
type DeploymentsCopy struct {
	// Files has the content of the list and of the deployed files, by their paths in a data directory.
	Files map[string][]byte
	// Damage has a [datadir.DamageError] for each file that could not be copied.
	Damage []error
	// Lost are the artifacts whose files are damaged. The copy of the list leaves them out.
	Lost []ArtifactID
	// Spare has the content of the files that are intact and no longer deployed, by their names: those
	// that need a lost artifact, or all of them if the list is lost.
	Spare map[string][]byte
}

// CopyDeployments returns an error only for what is no damage, such as a later release's list.
func CopyDeployments(dataDir string) (DeploymentsCopy, error) {
	out := DeploymentsCopy{Files: map[string][]byte{}, Spare: map[string][]byte{}}
	c, format, err := readList(dataDir)
	sources := c.sources()
	if isDamage(err) {
		out.Damage = append(out.Damage, err)
		sources = c.filesInFolder()
	} else if err != nil {
		return out, err
	}
	for _, source := range sources {
		content, err := c.readSource(source)
		switch {
		case err == nil:
			out.Spare[source] = content
		case isDamage(err):
			out.Damage = append(out.Damage, err)
			out.Lost = append(out.Lost, c.drop(source)...)
		default:
			return out, err
		}
	}
	for _, source := range c.sources() {
		out.Files[filepath.Join(datadir.DeployedFolder, source)] = out.Spare[source]
		delete(out.Spare, source)
	}
	if format == 0 {
		return out, nil
	}
	out.Files[datadir.DeployedFile], err = c.encode()
	return out, err
}

// drop takes a file's artifacts off the list and returns them. The files that name one of them go
// too, since esb would not start with them.
func (c Deployments) drop(source string) []ArtifactID {
	var dropped []ArtifactID
	var undefined []string
	maps.DeleteFunc(c.byID, func(id ArtifactID, one deployment) bool {
		if one.Source != source {
			return false
		}
		dropped = append(dropped, id)
		// Where it replaced an artifact of the configuration's files, that one runs again.
		if one.Replaces == "" {
			undefined = append(undefined, id.Name)
		}
		return true
	})
	for _, other := range c.sources() {
		roots := new(config.Report).Read([]string{filepath.Join(c.dir, other)})
		if slices.ContainsFunc(roots, func(e *config.Element) bool { return e.Mentions(undefined) }) {
			c.drop(other)
		}
	}
	slices.SortFunc(dropped, func(a, b ArtifactID) int { return strings.Compare(a.Name, b.Name) })
	return dropped
}
