package load

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/sdk"
)

// This file keeps what was deployed and undeployed while the server ran, as changes to lay
// over the configuration's files. Whichever came later wins: a change lapses once the artifact that
// it replaced is edited in its file.

// ArtifactID is an artifact's element name, and its own.
type ArtifactID struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// IDOf identifies an artifact.
func IDOf(e *config.Element) ArtifactID { return ArtifactID{e.Name, e.ArtifactName()} }

type deployment struct {
	ArtifactID
	// Source is the file that has the artifact now. It is empty for one that was undeployed.
	Source string `json:"source,omitempty"`
	// Replaces is the digest of the artifact in the configuration's files, if there is one.
	Replaces string `json:"replaces,omitempty"`
}

// Deployments is a value: its methods return changed copies. The zero value has no folder and no changes.
type Deployments struct {
	dir  string
	byID map[ArtifactID]deployment
	// adding is a file whose artifacts are all to be deployed, and removing an artifact to undeploy.
	adding   string
	removing ArtifactID
}

// Kept reports whether the changes have a data directory.
func (c Deployments) Kept() bool { return c.dir != "" }

var unsafeInName = regexp.MustCompile(`[^\w.-]+`)

// Adding writes a file, which counts only once the changes are saved.
func (c Deployments) Adding(name string, content []byte) (Deployments, error) {
	extension := ".xml"
	if bytes.HasPrefix(content, []byte("PK")) {
		extension = ".car"
	}
	name = strings.TrimSuffix(filepath.Base(cmp.Or(name, "deployed")), filepath.Ext(name))
	c.adding = fmt.Sprintf("%s-%.100s%s", digestOf(content), unsafeInName.ReplaceAllString(name, "_"), extension)
	// A file with no list beside it would look as if the list had been lost.
	if err := c.Record(); err != nil {
		return c, err
	}
	return c, datadir.WriteFile(filepath.Dir(c.dir), filepath.Join(datadir.DeployedFolder, c.adding), content)
}

// Removing undeploys an artifact.
func (c Deployments) Removing(id ArtifactID) Deployments {
	c.removing = id
	return c
}

// AppliedDeployments is a configuration with the changes laid over it.
type AppliedDeployments struct {
	Artifacts []*config.Element
	// Added are those of the file that is being deployed.
	Added []ArtifactID
	// Deployments are those that still hold.
	Changes Deployments
}

// Apply lays the changes over the artifacts of the configuration's files. Deployed files may read
// only inside folders.
func (c Deployments) Apply(report *config.Report, own []*config.Element, folders []string) AppliedDeployments {
	out := AppliedDeployments{Changes: Deployments{dir: c.dir, byID: map[ArtifactID]deployment{}}}
	digests, next := map[ArtifactID]string{}, out.Changes.byID
	for _, e := range own {
		digests[IDOf(e)] = e.Digest()
	}
	for id, one := range c.byID {
		if digest, inFiles := digests[id]; inFiles && digest == one.Replaces || !inFiles && one.Source != "" {
			next[id] = one
		}
	}
	if id := c.removing; digests[id] != "" {
		next[id] = deployment{ArtifactID: id, Replaces: digests[id]}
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
			next[id], out.Added = deployment{ArtifactID: id, Source: c.adding, Replaces: digests[id]}, append(out.Added, id)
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

func (c Deployments) sources() []string {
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
func (c Deployments) Has(id ArtifactID) bool { return c.byID[id].Source != "" }

// Shorten gives deployed files, wherever a text names them, the names that they were sent under.
func (c Deployments) Shorten(text string) string {
	if c.dir == "" {
		return text
	}
	parts := strings.Split(text, c.dir+string(filepath.Separator))
	for i := 1; i < len(parts); i++ {
		parts[i] = parts[i][min(digestSize+1, len(parts[i])):]
	}
	return strings.Join(parts, "")
}
