package core

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/artifact"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/plugins"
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
	// Message is what they have in common, and Advice what the first says to do.
	Message, Advice string
	// Artifacts counts those that have it. A finding about a whole file counts as one.
	Artifacts int
}

// Survey is [Load] that also sums up the findings by artifact.
func Survey(paths []string, host *plugins.Host) (*Config, []Finding, Migration) {
	var summary Migration
	c, findings := load(paths, origin{host: host, survey: func(all []*config.Element, names *flow.Names, findings []Finding) {
		summary = sumUp(all, names, findings)
	}}, new(config.Report))
	return c, findings, summary
}

var (
	ofArtifact = regexp.MustCompile(`^(message store|inbound endpoint) "[^"]*": `)
	quoted     = regexp.MustCompile(`"[^"]*"`)
)

func sumUp(all []*config.Element, names *flow.Names, findings []Finding) Migration {
	all = slices.DeleteFunc(slices.Clone(all), func(e *config.Element) bool { return e.ArtifactName() == "" })
	byFile := map[string][]*config.Element{}
	for _, e := range all {
		byFile[e.File().Path] = append(byFile[e.File().Path], e)
	}
	type seen struct {
		message string
		owner   any
	}
	blocked, counted, causes := map[*config.Element]bool{}, map[seen]bool{}, map[bool]map[string]*Cause{false: {}, true: {}}
	for _, f := range findings {
		isError := f.Severity == config.Error
		if !isError && f.Code != sdk.Risk {
			continue
		}
		var owner any = f.File
		if i := slices.IndexFunc(byFile[f.File], func(e *config.Element) bool { return e.Holds(f.Line, f.Column) }); i >= 0 {
			if owner = byFile[f.File][i]; isError {
				blocked[byFile[f.File][i]] = true
			}
		}
		message, advice, _ := strings.Cut(ofArtifact.ReplaceAllString(f.Message, ""), "; ")
		if f.Code != sdk.Unsupported {
			// What esb lacks is told by its name, while other names differ from one artifact to the next.
			message = quoted.ReplaceAllString(message, `"…"`)
		}
		if causes[isError][message] == nil {
			causes[isError][message] = &Cause{Message: message, Advice: advice}
		}
		if key := (seen{message, owner}); !counted[key] {
			counted[key] = true
			causes[isError][message].Artifacts++
		}
	}
	return Migration{Artifacts: len(all), Blocked: len(blocked), Waiting: waiting(all, blocked, names), Blockers: ranked(causes[true]), Risks: ranked(causes[false])}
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
			elements[id{artifact.KindOf(e), name}] = e
		}
	}
	for _, e := range all {
		for kind, name := range names.Uses(artifact.KindOf(e), e.ArtifactName()) {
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

func ranked(causes map[string]*Cause) []Cause {
	var list []Cause
	for _, c := range causes {
		list = append(list, *c)
	}
	slices.SortFunc(list, func(a, b Cause) int { return cmp.Or(b.Artifacts-a.Artifacts, cmp.Compare(a.Message, b.Message)) })
	return list
}
