package core

import (
	"cmp"
	"maps"
	"slices"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/load"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
)

// Migration says how much of a configuration runs as it is.
type Migration struct {
	// Artifacts counts them all. Blocked have an error, and Waiting have none but use one that has.
	Artifacts, Blocked, Waiting int
	// Blockers are the errors and Risks what could lose messages, the most common first.
	Blockers, Risks []Cause
}

// Cause is the findings that say the same.
type Cause struct {
	// Message is the summary that they have in common.
	Message string
	// Artifacts counts those that have it. A finding about a whole file counts as one.
	Artifacts int
}

// Survey checks files as a start does, with no deployments, and sums up the findings by artifact. With
// noSecrets, a missing variable or secret is no finding. The configuration is not one to run.
func Survey(paths []string, secrets SecretPaths, plugins *host.Plugins, noSecrets bool) (*Config, []Finding, Migration) {
	report := new(config.Report)
	if noSecrets {
		report.ExcuseUnset()
	}
	var summary Migration
	survey := func(all []*config.Element, names *flow.Names, findings []Finding) {
		summary = sumUp(all, names, findings)
	}
	result := loadToCheck(paths, origin{plugins: plugins, secrets: secrets, survey: survey}, report)
	return result.config, result.findings, summary
}

// owner is what a finding is about: an artifact, or else a whole file.
type owner struct {
	file     string
	artifact *config.Element
}

// causes has, for each summary, the owners of the findings that have it.
type causes map[string]map[owner]bool

func (c causes) add(f Finding, o owner) {
	if c[f.Summary] == nil {
		c[f.Summary] = map[owner]bool{}
	}
	c[f.Summary][o] = true
}

func (c causes) ranked() []Cause {
	var list []Cause
	for summary, owners := range c {
		list = append(list, Cause{Message: summary, Artifacts: len(owners)})
	}
	slices.SortFunc(list, func(a, b Cause) int { return cmp.Or(b.Artifacts-a.Artifacts, cmp.Compare(a.Message, b.Message)) })
	return list
}

func sumUp(all []*config.Element, names *flow.Names, findings []Finding) Migration {
	all = slices.DeleteFunc(slices.Clone(all), func(e *config.Element) bool { return e.ArtifactName() == "" })
	byFile := map[string][]*config.Element{}
	for _, e := range all {
		byFile[e.File().Path] = append(byFile[e.File().Path], e)
	}
	blocked := map[*config.Element]bool{}
	blockers := causes{}
	risks := causes{}
	for _, f := range findings {
		o := owner{file: f.File}
		i := slices.IndexFunc(byFile[f.File], func(e *config.Element) bool { return e.Holds(f.Line, f.Column) })
		if i >= 0 {
			o.artifact = byFile[f.File][i]
		}
		switch {
		case f.Severity == config.Error:
			blockers.add(f, o)
			if o.artifact != nil {
				blocked[o.artifact] = true
			}
		case f.Code == sdk.Risk:
			risks.add(f, o)
		}
	}
	return Migration{Artifacts: len(all), Blocked: len(blocked), Waiting: waiting(all, blocked, names), Blockers: blockers.ranked(), Risks: risks.ranked()}
}

// waiting counts the artifacts that use a blocked one, however indirectly.
func waiting(all []*config.Element, blocked map[*config.Element]bool, names *flow.Names) int {
	type id struct {
		kind flow.Kind
		name string
	}
	elements, users := map[id]*config.Element{}, map[*config.Element][]*config.Element{}
	for _, e := range all {
		for _, name := range append(e.RegistryKeys(), e.ArtifactName()) {
			elements[id{load.KindOf(e), name}] = e
		}
	}
	for _, e := range all {
		for kind, name := range names.Uses(load.KindOf(e), e.ArtifactName()) {
			used := elements[id{kind, name}]
			users[used] = append(users[used], e)
		}
	}
	stuck := maps.Clone(blocked)
	for next := slices.Collect(maps.Keys(blocked)); len(next) > 0; next = next[1:] {
		for _, user := range users[next[0]] {
			if !stuck[user] {
				stuck[user], next = true, append(next, user)
			}
		}
	}
	return len(stuck) - len(blocked)
}
