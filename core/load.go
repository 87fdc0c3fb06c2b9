// Package core loads Synapse XML and runs it. Start at [Load], then [Start] and [Server.Reload].
//
// It knows no concrete store or processor: those come from a [plugins.Host].
package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/artifact"
	"github.com/esb/esb/core/internal/class"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/plugins"
	"github.com/esb/esb/sdk"
)

// Finding is a problem in a configuration, with the fields File, Line, Column, Severity ("error"
// or "warning"), Code and Message.
type Finding = config.Finding

// Config is a configuration with no errors.
type Config struct {
	set   *artifact.Set
	files []string
}

// Load reads files and folder trees of Synapse XML, and returns all their findings together. The
// configuration is nil if any is an error. It opens no port and no store.
func Load(paths []string, host *plugins.Host) (*Config, []Finding) {
	var report config.Report
	for _, problem := range host.Problems() {
		report.Add(host.Dir(), config.Warning, sdk.Ignored, "%v", problem)
	}
	roots := report.Read(paths)
	// A file that could not be read may define any name.
	whole := !report.Failed()
	set := artifact.Build(roots, classes{host})
	if whole {
		set.Names.Check()
	}
	findings := report.Finish()
	if report.Failed() {
		return nil, findings
	}
	return &Config{set: set, files: report.Located()}, findings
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
