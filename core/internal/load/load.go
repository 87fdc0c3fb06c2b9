// Package load turns the files of a configuration into all that a server runs. It opens no
// port and no store.
package load

import (
	"maps"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/listener"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// Set is the artifacts of a configuration that has no errors.
type Set struct {
	flow.Artifacts
	Services   listener.Services
	Stores     []store.Definition
	Processors []Processor
	Sources    []Source
	Tasks      []*listener.Task
	// Mediators are the classes that <class> elements name, and Transports those of sources and sinks.
	Mediators, Transports map[string]config.Class
	Names                 flow.Names
}

// Classes finds the plugin for a class.
type Classes interface {
	Find(kind sdk.Kind, name string) (config.Class, bool)
	Names(kind sdk.Kind) []string
}

type loader struct {
	*Set
	mediators *mediator.Builder
	classes   Classes
	pool      *pool.Holder
	// keyedStores are checked once all the flows are built.
	keyedStores []keyedStore
}

var builders = map[string]func(*loader, *config.Element){
	"api":              func(l *loader, e *config.Element) { l.Services.AddAPI(l.mediators, e) },
	"endpoint":         (*loader).addEndpoint,
	"inboundEndpoint":  (*loader).addInbound,
	"localEntry":       (*loader).addEntry,
	"messageProcessor": (*loader).addProcessor,
	"messageStore":     (*loader).addStore,
	"proxy":            (*loader).addProxy,
	"sequence":         (*loader).addSequence,
	"task":             (*loader).addTask,
	"template":         (*loader).addTemplate,
	config.Resource:    (*loader).addResource,
}

var kinds = map[string]flow.Kind{
	"api": flow.KindAPI, "proxy": flow.KindProxy, "sequence": flow.KindSequence, "endpoint": flow.KindEndpoint,
	"inboundEndpoint": flow.KindInbound, "messageProcessor": flow.KindProcessor, "messageStore": flow.KindStore,
	"task": flow.KindTask, "template": flow.KindTemplate, "localEntry": flow.KindEntry, config.Resource: flow.KindEntry,
}

// KindOf returns an artifact's kind, or "".
func KindOf(e *config.Element) flow.Kind { return kinds[e.Name] }

var refused = map[string]string{
	"eventSource":      "use a message store for each subscriber",
	"import":           "connectors need a JVM; call the service's HTTP API with <call>",
	"priorityExecutor": "use a message store for each priority",
}

var ignored = map[string]string{
	"taskManager": "esb schedules processors itself",
}

// Build builds artifacts, and leaves with a holder what must be opened and closed. The set is not
// usable if their report has failed.
func Build(all []*config.Element, classes Classes, held *pool.Holder) *Set {
	set := &Set{Mediators: map[string]config.Class{}, Transports: map[string]config.Class{}}
	set.Artifacts = flow.Artifacts{
		Sequences: map[string]*flow.Sequence{},
		Endpoints: map[string]flow.Endpoint{},
		Templates: map[string]*flow.Template{},
		Inbounds:  map[string]flow.InboundFlow{},
		Entries:   map[string]message.Value{},
	}
	set.Services.Artifacts = &set.Artifacts
	l := &loader{Set: set, classes: classes, pool: held}
	l.mediators = &mediator.Builder{
		Names: &set.Names, EndpointTemplates: &endpoint.Templates{}, NewClass: l.newMediator, Sink: l.newSink, Pool: held,
	}
	all = slices.Clone(all)
	for _, e := range all {
		if e.Name == "registry" {
			all = append(all, registryOf(e)...)
		}
	}
	slices.SortStableFunc(all, func(a, b *config.Element) int { return turn(a) - turn(b) })
	for _, e := range all {
		l.add(e)
	}
	ttl := map[string]time.Duration{}
	for _, d := range set.Stores {
		ttl[d.Name] = d.TTL
	}
	for i, p := range set.Processors {
		set.Processors[i].TTL = ttl[p.Store]
	}
	l.checkDeferrals()
	l.checkKeysAreReached()
	set.Services.Storing = set.Names.Storing()
	set.Services.Reading = set.Names.Reading()
	l.mediators.CheckAggregates()
	set.Services.CheckEarlyAnswers()
	set.Services.CheckHandlers(set.Tasks)
	set.Services.KeepCounts(held)
	return set
}

// turn puts first what others are built from: texts, which parameters read, and endpoint templates.
func turn(e *config.Element) int {
	switch {
	case e.Name == "template" && e.Has("endpoint"):
		return 0
	case e.Name == config.Resource, e.Name == "localEntry" && !e.Has("sequence") && !e.Has("endpoint"):
		return 1
	}
	return 2
}

func (l *loader) add(e *config.Element) {
	switch build, known := builders[e.Name]; {
	case e.Name == "registry":
	case known:
		l.Names.Building(KindOf(e), e.ArtifactName())
		build(l, e)
	case refused[e.Name] != "":
		e.Refuse(refused[e.Name])
	case ignored[e.Name] != "":
		e.Report(sdk.Ignored, "<%s> has no effect: %s", e.Name, ignored[e.Name])
		e.Skip()
	default:
		e.Unknown("artifact", append(slices.Collect(maps.Keys(builders)), "definitions"))
	}
}

func (l *loader) addSequence(e *config.Element) {
	names := l.define(flow.KindSequence, e)
	s := l.mediators.NamedSequence(e.ArtifactName(), e)
	for _, name := range names {
		l.Sequences[name] = s
	}
}

func (l *loader) addEndpoint(e *config.Element) {
	names := l.define(flow.KindEndpoint, e)
	built := l.mediators.Endpoint(e)
	for _, name := range names {
		l.Endpoints[name] = built
	}
}
