package load

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/datadir"
)

// The folder holds the list, and each deployed file as DIGEST-NAME.
const (
	listFormat = 2
	digestSize = 16
)

type deploymentList struct {
	Format  int          `json:"format"`
	Changes []deployment `json:"changes"`
}

func digestOf(content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("%x", sum[:digestSize/2])
}

// ReadDeployments returns the changes that a data directory holds, once it has checked their files.
func ReadDeployments(dataDir string) (Deployments, error) {
	c, _, err := readList(dataDir)
	if err != nil {
		return c, err
	}
	return c, c.Verify()
}

// readList also returns the list's format, which is 0 if there has never been one.
func readList(dataDir string) (Deployments, int, error) {
	c := Deployments{dir: filepath.Join(dataDir, datadir.DeployedFolder), byID: map[ArtifactID]deployment{}}
	path := filepath.Join(dataDir, datadir.DeployedFile)
	data, err := datadir.ReadFile(dataDir, datadir.DeployedFile)
	if err != nil {
		return c, 0, err
	}
	if data == nil {
		// The next save would remove these files.
		if len(c.filesInFolder()) > 0 {
			err = datadir.ReadError(path, fs.ErrNotExist)
		}
		return c, 0, err
	}
	var saved deploymentList
	if err := datadir.Decode(path, data, &saved, &saved.Format, listFormat); err != nil {
		return c, 0, err
	}
	for _, one := range saved.Changes {
		if strings.Contains(one.Source, "/") {
			return c, 0, &datadir.DamageError{Path: path, Problem: "names a file outside its folder"}
		}
	}
	for _, one := range saved.Changes {
		c.byID[one.ArtifactID] = one
	}
	return c, saved.Format, nil
}

// filesInFolder lists the deployed files, whether the list has them or not.
func (c Deployments) filesInFolder() []string {
	entries, _ := os.ReadDir(c.dir)
	var names []string
	for _, e := range entries {
		if strings.Index(e.Name(), "-") == digestSize {
			names = append(names, e.Name())
		}
	}
	return names
}

// Verify checks each deployed file against the digest in its name.
func (c Deployments) Verify() error {
	for _, source := range c.sources() {
		if _, err := c.readSource(source); err != nil {
			return err
		}
	}
	return nil
}

func (c Deployments) readSource(source string) ([]byte, error) {
	path := filepath.Join(c.dir, source)
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, datadir.ReadError(path, err)
	}
	if !strings.HasPrefix(source, digestOf(content)+"-") {
		return nil, &datadir.DamageError{Path: path, Problem: "fails its checksum"}
	}
	return content, nil
}

func (c Deployments) encode() ([]byte, error) {
	changes := slices.SortedFunc(maps.Values(c.byID), func(a, b deployment) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return datadir.MarshalChecked(deploymentList{Format: listFormat, Changes: changes})
}

// Record makes the changes last. It writes nothing if they are recorded already, in today's format.
func (c Deployments) Record() error {
	if !c.Kept() {
		return nil
	}
	dataDir := filepath.Dir(c.dir)
	saved, format, err := readList(dataDir)
	if err == nil && format == listFormat && maps.Equal(saved.byID, c.byID) {
		return nil
	}
	data, err := c.encode()
	if err != nil {
		return err
	}
	return datadir.WriteFile(dataDir, datadir.DeployedFile, data)
}

// Save is Record, after which no earlier changes can be gone back to: it removes their files.
func (c Deployments) Save() error {
	if err := c.Record(); err != nil || !c.Kept() {
		return err
	}
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if name := entry.Name(); name != filepath.Base(datadir.DeployedFile) && !slices.Contains(c.sources(), name) {
			_ = os.Remove(filepath.Join(c.dir, name)) // the next save tries again
		}
	}
	return nil
}

func isDamage(err error) bool {
	_, damaged := errors.AsType[*datadir.DamageError](err)
	return damaged
}
