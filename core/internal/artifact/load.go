// Package artifact turns the files of a configuration into all that a server runs. It opens no
// port and no store.
package artifact

import (
	"maps"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/class"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/listener"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// Set is the artifacts of a configuration that has no errors.
type Set struct {
	flow.Artifacts
	Services   listener.Services
	Stores     []store.Definition
	Processors []Processor
	// Mediators are the classes that <class> elements name.
	Mediators map[string]class.Class
	Names     flow.Names
}

// Classes finds the plugin for a class.
type Classes interface {
	Find(kind sdk.Kind, name string) (class.Class, bool)
	Names(kind sdk.Kind) []string
}

type loader struct {
	*Set
	mediators *mediator.Builder
	classes   Classes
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
}

// flowKinds are the artifacts that a flow runs through.
var flowKinds = map[string]flow.Kind{
	"api": flow.KindAPI, "proxy": flow.KindProxy, "sequence": flow.KindSequence, "endpoint": flow.KindEndpoint,
	"inboundEndpoint": flow.KindInbound, "messageProcessor": flow.KindProcessor,
}

var refused = map[string]string{
	"eventSource":      "use a message store for each subscriber",
	"import":           "connectors need a JVM; call the service's HTTP API with <call>",
	"priorityExecutor": "use a message store for each priority",
	"task":             "post the message from a scheduler such as cron",
	"template":         "use a named sequence or endpoint",
}

var ignored = map[string]string{
	"registry":    "esb has no registry provider",
	"taskManager": "esb schedules processors itself",
}

// Build builds artifacts. The set is not usable if their report has failed.
func Build(all []*config.Element, classes Classes) *Set {
	set := &Set{Artifacts: flow.Artifacts{Sequences: map[string]*flow.Sequence{}, Endpoints: map[string]flow.Endpoint{}, Entries: map[string]flow.Value{}}}
	set.Mediators = map[string]class.Class{}
	l := &loader{Set: set, mediators: &mediator.Builder{Names: &set.Names}, classes: classes}
	l.mediators.NewClass, l.mediators.Queue = l.newMediator, l.addAddress
	// Local entries come first, since a parameter may be read from one.
	for _, entries := range []bool{true, false} {
		for _, e := range all {
			if (e.Name == "localEntry") == entries {
				l.add(e)
			}
		}
	}
	ttl := map[string]time.Duration{}
	for _, d := range set.Stores {
		ttl[d.Name] = d.TTL
	}
	for i, p := range set.Processors {
		set.Processors[i].TTL = ttl[p.Store]
	}
	set.Services.Storing = set.Names.Storing()
	return set
}

func (l *loader) add(e *config.Element) {
	switch build, known := builders[e.Name]; {
	case known:
		l.Names.Building(flowKinds[e.Name], e.Attr("name").Trimmed())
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
	name := e.Need("name")
	s := l.mediators.NamedSequence(name.Trimmed(), e)
	if l.Names.Define(flow.KindSequence, name) {
		l.Sequences[s.Name] = s
	}
}

func (l *loader) addEndpoint(e *config.Element) {
	name, endpoint := e.Need("name"), l.mediators.Endpoint(e)
	if l.Names.Define(flow.KindEndpoint, name) {
		l.Endpoints[name.Trimmed()] = endpoint
	}
}
