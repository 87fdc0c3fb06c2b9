package core

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/load"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
)

// Finding is a problem in a configuration, with the fields File, Line, Column, Severity ("error"
// or "warning"), Code and Message.
type Finding = config.Finding

// Config is a configuration with no errors.
type Config struct {
	origin
	set *load.Set
	// artifacts lists them all, and added those that were being deployed.
	artifacts []adminapi.Artifact
	added     []load.ArtifactID
}

// origin is all that a configuration was made from.
type origin struct {
	snapshot    config.Snapshot
	folders     []string
	deployments load.Deployments
	plugins     *host.Plugins
	secrets     SecretPaths
	// noDestinations is set for a server without --allow-destination. A mere check cannot know that.
	noDestinations bool
	// survey, if set, is shown the result whether it has errors or not.
	survey func([]*config.Element, *flow.Names, []Finding)
}

// InvalidError refuses a configuration for the errors among its findings.
type InvalidError struct{ Findings []Finding }

func errorsAmong(findings []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Severity != config.Error })
}

func (e InvalidError) Error() string {
	if n := len(errorsAmong(e.Findings)); n != 1 {
		return fmt.Sprintf("the configuration has %d errors", n)
	}
	return "the configuration has 1 error"
}

// loaded is the result of a load.
type loaded struct {
	// config is nil if any finding is an error.
	config   *Config
	findings []Finding
	// files are those that the configuration names, such as its local entries'.
	files []string
}

// loadToCheck loads a configuration that will not run.
func loadToCheck(paths []string, from origin, report *config.Report) loaded {
	held := new(pool.Pool).NewHolder()
	defer held.Release() //nolint:errcheck // nothing was opened
	return loadPaths(context.Background(), paths, from, report, held)
}

// loadDeployed reads files and folder trees of Synapse XML, with what was deployed to, and undeployed
// from, the server of a data directory.
func loadDeployed(ctx context.Context, s Settings, plugins *host.Plugins, held *pool.Holder) loaded {
	report := new(config.Report)
	if s.Secrets.Dir != "" && config.IsInside(s.Secrets.Dir, s.Data) {
		report.Add(s.Secrets.Dir, config.Error, sdk.Invalid, "--secrets holds the data directory, whose admin token is not for a configuration; give the secrets a folder of their own")
		return loaded{findings: report.Finish()}
	}
	deployments, err := load.ReadDeployments(s.Data)
	if err != nil {
		// Without its deployments, the configuration would have errors that are not its own.
		report.Add(s.Data, config.Error, sdk.Invalid, "%v", err)
		return loaded{findings: report.Finish()}
	}
	from := origin{plugins: plugins, deployments: deployments, secrets: s.Secrets, noDestinations: len(s.AllowDestinations) == 0}
	return loadPaths(ctx, s.Config, from, report, held)
}

func loadPaths(ctx context.Context, paths []string, from origin, report *config.Report, held *pool.Holder) loaded {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			path = filepath.Dir(path)
		}
		from.folders = append(from.folders, path)
	}
	roots := report.Read(paths)
	from.snapshot = config.SnapshotOf(roots)
	return from.build(ctx, report, roots, held)
}

// build waits for no plugin once ctx has ended, and its findings then say nothing of the configuration.
func (from origin) build(ctx context.Context, report *config.Report, roots []*config.Element, held *pool.Holder) loaded {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !report.UseSecrets(from.secrets) {
		// Without its secrets, the configuration would have errors that are not its own.
		for _, root := range roots {
			root.Skip()
		}
		return loaded{findings: report.Finish()}
	}
	for _, problem := range from.plugins.Problems() {
		report.Add(from.plugins.Dir(), config.Warning, sdk.Ignored, "%v", problem)
	}
	// A file that could not be read may define any name.
	applied := from.deployments.Apply(report, config.Artifacts(roots), from.folders)
	whole := !report.Failed()
	from.deployments = applied.Changes
	prestart(from.plugins, applied.Artifacts)
	known := loadClasses{classes: classes{from.plugins}, ctx: ctx, found: map[uint64]sdk.Plugin{}}
	c := &Config{origin: from, set: load.Build(applied.Artifacts, known, held), added: applied.Added}
	if whole {
		c.set.Names.Check()
	}
	if from.noDestinations {
		c.set.Names.WarnOfNoDestinations()
	}
	findings := report.Finish()
	for i, f := range findings {
		findings[i].File = from.deployments.Shorten(f.File)
		findings[i].Message = from.deployments.Shorten(f.Message)
	}
	if from.survey != nil {
		from.survey(applied.Artifacts, &c.set.Names, findings)
	}
	if report.Failed() {
		return loaded{nil, findings, report.Located()}
	}
	for _, e := range applied.Artifacts {
		if id := load.IDOf(e); id.Name != "" {
			c.artifacts = append(c.artifacts, adminapi.Artifact{Kind: id.Kind, Name: id.Name, File: from.deployments.Shorten(e.File().Path), Deployed: from.deployments.Has(id)})
		}
	}
	return loaded{c, findings, report.Located()}
}

// prestart starts together the plugins that the building of artifacts would start in turn, at 50 ms each.
func prestart(plugins *host.Plugins, artifacts []*config.Element) {
	kinds := map[string]sdk.Kind{"messageStore": sdk.KindStore, "messageProcessor": sdk.KindProcessor}
	for _, e := range artifacts {
		if kind, hasClass := kinds[e.Name]; hasClass {
			if p, found := plugins.Find(kind, e.Attr("class").Trimmed()); found && (p.Check != nil || p.NewProcessor != nil) {
				p.Prestart()
			}
		}
	}
}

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

type classes struct{ plugins *host.Plugins }

func (c classes) Find(kind sdk.Kind, name string) (config.Class, bool) {
	p, found := c.plugins.Find(kind, name)
	if !found {
		return config.Class{}, false
	}
	return config.Class{Plugin: p.Plugin, Origin: p.Origin, Revision: p.Revision}, true
}

func (c classes) Names(kind sdk.Kind) []string {
	var names []string
	for _, p := range c.plugins.List() {
		if p.Kind == kind {
			names = append(append(names, p.Name), p.Classes...)
		}
	}
	return names
}

// loadClasses gives all the artifacts of one load the same [host.Plugin.ForLoad] of each plugin.
type loadClasses struct {
	classes
	ctx context.Context
	// found is by revision.
	found map[uint64]sdk.Plugin
}

func (c loadClasses) Find(kind sdk.Kind, name string) (config.Class, bool) {
	p, exists := c.plugins.Find(kind, name)
	if !exists {
		return config.Class{}, false
	}
	plugin, again := c.found[p.Revision]
	if !again {
		plugin = p.ForLoad(c.ctx)
		c.found[p.Revision] = plugin
	}
	return config.Class{Plugin: plugin, Origin: p.Origin, Revision: p.Revision}, true
}
