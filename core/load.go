// Package core loads Synapse XML and runs it. Start at [LoadDeployed], then [Start] and [Server.Reload].
//
// It knows no concrete store or processor: those come from a [plugins.Host].
package core

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/artifact"
	"github.com/esb/esb/core/internal/class"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/deployed"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/plugins"
	"github.com/esb/esb/sdk"
)

// Finding is a problem in a configuration, with the fields File, Line, Column, Severity ("error"
// or "warning"), Code and Message.
type Finding = config.Finding

// Config is a configuration with no errors.
type Config struct {
	origin
	set   *artifact.Set
	files []string
	// artifacts lists them all, and added those that were being deployed.
	artifacts []adminapi.Artifact
	added     []deployed.ID
}

// origin is all that a configuration was made from.
type origin struct {
	snapshot config.Snapshot
	folders  []string
	changes  deployed.Changes
	host     *plugins.Host
	// survey, if set, is shown the result whether it has errors or not.
	survey func([]*config.Element, *flow.Names, []Finding)
}

// LoadDeployed reads files and folder trees of Synapse XML, with what was deployed to, and undeployed
// from, the server of a data directory. It returns all their findings together, and a nil
// configuration if any is an error. It opens no port and no store.
func LoadDeployed(paths []string, dataDir string, host *plugins.Host) (*Config, []Finding) {
	report := new(config.Report)
	changes, err := deployed.Read(dataDir)
	if err != nil {
		// Without its deployments, the configuration would have errors that are not its own.
		report.Add(dataDir, config.Error, sdk.Invalid, "%v", err)
		return nil, report.Finish()
	}
	return load(paths, origin{host: host, changes: changes}, report)
}

func load(paths []string, from origin, report *config.Report) (*Config, []Finding) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			path = filepath.Dir(path)
		}
		from.folders = append(from.folders, path)
	}
	roots := report.Read(paths)
	from.snapshot = config.SnapshotOf(roots)
	return from.build(report, roots)
}

func (from origin) build(report *config.Report, roots []*config.Element) (*Config, []Finding) {
	for _, problem := range from.host.Problems() {
		report.Add(from.host.Dir(), config.Warning, sdk.Ignored, "%v", problem)
	}
	// A file that could not be read may define any name.
	applied := from.changes.Apply(report, config.Artifacts(roots), from.folders)
	whole := !report.Failed()
	from.changes = applied.Changes
	prestart(from.host, applied.Artifacts)
	c := &Config{origin: from, set: artifact.Build(applied.Artifacts, classes{from.host}), added: applied.Added}
	if whole {
		c.set.Names.Check()
	}
	findings := report.Finish()
	for i, f := range findings {
		findings[i].File = from.changes.Shorten(f.File)
		findings[i].Message = from.changes.Shorten(f.Message)
	}
	if from.survey != nil {
		from.survey(applied.Artifacts, &c.set.Names, findings)
	}
	if report.Failed() {
		return nil, findings
	}
	for _, e := range applied.Artifacts {
		if id := deployed.IDOf(e); id.Name != "" {
			c.artifacts = append(c.artifacts, adminapi.Artifact{Kind: id.Kind, Name: id.Name, File: from.changes.Shorten(e.File().Path), Deployed: from.changes.Has(id)})
		}
	}
	c.files = report.Located()
	return c, findings
}

// prestart starts together the plugins that the building of artifacts would start in turn, at 50 ms each.
func prestart(host *plugins.Host, artifacts []*config.Element) {
	kinds := map[string]sdk.Kind{"messageStore": sdk.KindStore, "messageProcessor": sdk.KindProcessor}
	for _, e := range artifacts {
		if kind, hasClass := kinds[e.Name]; hasClass {
			if p, found := host.Find(kind, e.Attr("class").Trimmed()); found && (p.Check != nil || p.NewProcessor != nil) {
				p.Prestart()
			}
		}
	}
}

// Files lists the files that the configuration names, such as those of its local entries.
func (c *Config) Files() []string { return slices.Clone(c.files) }

// Summary counts the artifacts, as in "2 proxies, 1 message store".
func (c *Config) Summary() string {
	var parts []string
	for _, kind := range flow.Kinds {
		switch n := c.set.Names.Count(kind); {
		case n == 1:
			parts = append(parts, fmt.Sprintf("1 %s", kind))
		case n > 1:
			parts = append(parts, fmt.Sprintf("%d %s", n, kind.Plural()))
		}
	}
	if parts == nil {
		return "no artifacts"
	}
	return strings.Join(parts, ", ")
}

type classes struct{ host *plugins.Host }

func (c classes) Find(kind sdk.Kind, name string) (class.Class, bool) {
	p, found := c.host.Find(kind, name)
	if !found {
		return class.Class{}, false
	}
	return class.Class{Plugin: p.Plugin, Origin: p.Origin, Revision: p.Revision}, true
}

func (c classes) Names(kind sdk.Kind) []string {
	var names []string
	for _, p := range c.host.List() {
		if p.Kind == kind {
			names = append(append(names, p.Name), p.Classes...)
		}
	}
	return names
}
