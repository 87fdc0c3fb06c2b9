// Package deployed keeps what was deployed and undeployed while the server ran, as changes to lay
// over the configuration's files. Whichever came later wins: a change lapses once the artifact that
// it replaced is edited in its file.
package deployed

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/internal/atomicfile"
	"github.com/esb/esb/sdk"
)

// The folder holds the list, and each deployed file as DIGEST-NAME.
const (
	folder     = "deployed"
	listFile   = "list.json"
	listFormat = 1
	digestSize = 16
)

// ID is an artifact's element name, and its own.
type ID struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// IDOf identifies an artifact.
func IDOf(e *config.Element) ID { return ID{e.Name, e.ArtifactName()} }

type change struct {
	ID
	// Source is the file that has the artifact now. It is empty for one that was undeployed.
	Source string `json:"source,omitempty"`
	// Replaces is the digest of the artifact in the configuration's files, if there is one.
	Replaces string `json:"replaces,omitempty"`
}

type list struct {
	Format  int      `json:"format"`
	Changes []change `json:"changes"`
}

// Changes is a value: its methods return changed copies. The zero value has no folder and no changes.
type Changes struct {
	dir  string
	byID map[ID]change
	// adding is a file whose artifacts are all to be deployed, and removing an artifact to undeploy.
	adding   string
	removing ID
}

// Read returns the changes that a data directory holds.
func Read(dataDir string) (Changes, error) {
	c := Changes{dir: filepath.Join(dataDir, folder), byID: map[ID]change{}}
	path := filepath.Join(c.dir, listFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	var saved list
	if err = json.Unmarshal(data, &saved); saved.Format > listFormat {
		return c, fmt.Errorf("%s has format %d, and this esb reads up to %d; run the release that wrote it", path, saved.Format, listFormat)
	} else if err != nil || saved.Format < 1 {
		return c, fmt.Errorf("%s is damaged; restore it, or delete it to run the configuration's files alone", path)
	}
	for _, one := range saved.Changes {
		c.byID[one.ID] = one
	}
	return c, nil
}

// Kept reports whether the changes have a data directory.
func (c Changes) Kept() bool { return c.dir != "" }

var unsafeInName = regexp.MustCompile(`[^\w.-]+`)

// Adding writes a file, which counts only once the changes are saved.
func (c Changes) Adding(name string, content []byte) (Changes, error) {
	extension := ".xml"
	if bytes.HasPrefix(content, []byte("PK")) {
		extension = ".car"
	}
	name = strings.TrimSuffix(filepath.Base(cmp.Or(name, "deployed")), filepath.Ext(name))
	sum := sha256.Sum256(content)
	c.adding = fmt.Sprintf("%x-%.100s%s", sum[:digestSize/2], unsafeInName.ReplaceAllString(name, "_"), extension)
	if err := errors.Join(os.MkdirAll(c.dir, 0o700), atomicfile.SyncDir(filepath.Dir(c.dir))); err != nil {
		return c, err
	}
	return c, atomicfile.Write(filepath.Join(c.dir, c.adding), bytes.NewReader(content), 0o600)
}

// Removing undeploys an artifact.
func (c Changes) Removing(id ID) Changes {
	c.removing = id
	return c
}

// Applied is a configuration with the changes laid over it.
type Applied struct {
	Artifacts []*config.Element
	// Added are those of the file that is being deployed.
	Added []ID
	// Changes are those that still hold.
	Changes Changes
}

// Apply lays the changes over the artifacts of the configuration's files. Deployed files may read
// only inside folders.
func (c Changes) Apply(report *config.Report, own []*config.Element, folders []string) Applied {
	out := Applied{Changes: Changes{dir: c.dir, byID: map[ID]change{}}}
	digests, next := map[ID]string{}, out.Changes.byID
	for _, e := range own {
		digests[IDOf(e)] = e.Digest()
	}
	for id, one := range c.byID {
		if digest, inFiles := digests[id]; inFiles && digest == one.Replaces || !inFiles && one.Source != "" {
			next[id] = one
		}
	}
	if id := c.removing; digests[id] != "" {
		next[id] = change{ID: id, Replaces: digests[id]}
	} else {
		delete(next, id)
	}
	read := func(source string) []*config.Element {
		roots := report.Read([]string{filepath.Join(c.dir, source)})
		for _, root := range roots {
			root.File().Confine(folders, filepath.Dir(c.dir))
		}
		return config.Artifacts(roots)
	}
	var added []*config.Element
	if c.adding != "" {
		added = read(c.adding)
	}
	for _, e := range added {
		if id := IDOf(e); id.Name != "" {
			next[id], out.Added = change{ID: id, Source: c.adding, Replaces: digests[id]}, append(out.Added, id)
		}
	}

	for _, e := range own {
		if one, changed := next[IDOf(e)]; !changed {
			out.Artifacts = append(out.Artifacts, e)
		} else {
			e.Report(sdk.Ignored, "%q was %s while esb ran; edit it here, and this one runs again", one.Name, map[bool]string{true: "undeployed", false: "replaced by a deployment"}[one.Source == ""])
			e.Skip()
		}
	}
	for _, source := range out.Changes.sources() {
		if source == c.adding {
			continue
		}
		for _, e := range read(source) {
			if next[IDOf(e)].Source == source {
				out.Artifacts = append(out.Artifacts, e)
			} else {
				e.Skip()
			}
		}
	}
	out.Artifacts = append(out.Artifacts, added...)
	return out
}

func (c Changes) sources() []string {
	var sources []string
	for _, one := range c.byID {
		if one.Source != "" {
			sources = append(sources, one.Source)
		}
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

// Has reports whether an artifact runs as it was deployed.
func (c Changes) Has(id ID) bool { return c.byID[id].Source != "" }

// Shorten gives deployed files, wherever a text names them, the names that they were sent under.
func (c Changes) Shorten(text string) string {
	if c.dir == "" {
		return text
	}
	parts := strings.Split(text, c.dir+string(filepath.Separator))
	for i := 1; i < len(parts); i++ {
		parts[i] = parts[i][min(digestSize+1, len(parts[i])):]
	}
	return strings.Join(parts, "")
}

// Record makes the changes last. It writes nothing if they are recorded already, so that esb starts
// on a full disk.
func (c Changes) Record() error {
	if !c.Kept() {
		return nil
	}
	saved, err := Read(filepath.Dir(c.dir))
	if err != nil || !maps.Equal(saved.byID, c.byID) {
		data, _ := json.MarshalIndent(list{listFormat, slices.SortedFunc(maps.Values(c.byID), func(a, b change) int {
			return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
		})}, "", "  ")
		if err := errors.Join(os.MkdirAll(c.dir, 0o700), atomicfile.SyncDir(filepath.Dir(c.dir))); err != nil {
			return err
		}
		if err := atomicfile.Write(filepath.Join(c.dir, listFile), bytes.NewReader(data), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Save is Record, after which no earlier changes can be gone back to: it removes their files.
func (c Changes) Save() error {
	if err := c.Record(); err != nil || !c.Kept() {
		return err
	}
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if name := entry.Name(); name != listFile && !slices.Contains(c.sources(), name) {
			_ = os.Remove(filepath.Join(c.dir, name)) // the next save tries again
		}
	}
	return nil
}
