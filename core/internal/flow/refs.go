package flow

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/internal/near"
)

// Kind is a kind of artifact, in the words of findings.
type Kind string

// The kinds of artifact.
const (
	KindProxy     Kind = "proxy"
	KindAPI       Kind = "API"
	KindInbound   Kind = "inbound endpoint"
	KindSequence  Kind = "sequence"
	KindEndpoint  Kind = "endpoint"
	KindTemplate  Kind = "template"
	KindTask      Kind = "task"
	KindEntry     Kind = "local entry"
	KindStore     Kind = "message store"
	KindProcessor Kind = "message processor"
)

// Kinds lists the kinds in the order that a message meets them.
var Kinds = []Kind{KindProxy, KindAPI, KindInbound, KindTask, KindSequence, KindTemplate, KindStore, KindProcessor, KindEndpoint, KindEntry}

// Plural is the kind's name for more than one.
func (k Kind) Plural() string {
	if stem, ok := strings.CutSuffix(string(k), "y"); ok {
		return stem + "ies"
	}
	return string(k) + "s"
}

// Names tracks which artifacts a configuration defines and which it refers to.
type Names struct {
	defined map[Kind]map[string]config.Pos
	// aliases are the registry's keys, each in several spellings.
	aliases map[artifact]bool
	refs    []ref
	// building is the artifact that the names now being noted belong to.
	building artifact
	// users holds, for each artifact, those that refer to it.
	users map[artifact][]artifact
	// uses holds, for each artifact, those that it names.
	uses map[artifact][]artifact
	// readers are the artifacts with a mediator that may read or change a body.
	readers []artifact
	// destinations are the places that work only with --allow-destination.
	destinations []destinationNeed
}

type artifact struct {
	kind Kind
	name string
}

// anyStore stands for every message store, and for whatever a name from an expression may lead to.
var anyStore = artifact{kind: KindStore}

// Building says which artifact the following references are part of.
func (n *Names) Building(kind Kind, name string) { n.building = artifact{kind, name} }

// ReferToAny notes a name that only a message will tell.
func (n *Names) ReferToAny() { n.use(anyStore) }

// SendsTo notes an endpoint that is written inline, under a label.
func (n *Names) SendsTo(label string) {
	if n.building.kind != KindEndpoint {
		n.use(artifact{KindEndpoint, label})
	}
}

// Defined lists the names of a kind.
func (n *Names) Defined(kind Kind) []string { return slices.Sorted(maps.Keys(n.defined[kind])) }

func (n *Names) use(used artifact) {
	if n.uses == nil {
		n.uses = map[artifact][]artifact{}
	}
	n.uses[n.building] = append(n.uses[n.building], used)
	if used.kind == KindStore {
		used = anyStore
	}
	if n.users == nil {
		n.users = map[artifact][]artifact{}
	}
	n.users[used] = append(n.users[used], n.building)
}

// Storing returns a test of whether a flow through an artifact may reach a store mediator.
func (n *Names) Storing() func(Kind, string) bool {
	storing := map[artifact]bool{}
	for next := []artifact{anyStore}; len(next) > 0; next = next[1:] {
		for _, user := range n.users[next[0]] {
			if !storing[user] {
				storing[user], next = true, append(next, user)
			}
		}
	}
	return func(kind Kind, name string) bool { return storing[artifact{kind, name}] }
}

type ref struct {
	kind  Kind
	name  config.Value
	vital bool
}

// An inbound endpoint is driven by the commands of processors, so it cannot have the name of one.
var sharesNames = map[Kind]Kind{KindInbound: KindProcessor, KindProcessor: KindInbound}

// Define claims a name, and reports whether it is usable and new.
func (n *Names) Define(kind Kind, name config.Value) bool {
	if name.Empty() {
		return false
	}
	for _, other := range []Kind{kind, sharesNames[kind]} {
		if first, taken := n.defined[other][name.Trimmed()]; taken {
			name.Invalid("the %s %q is already defined at %s; rename or remove one", other, name.Trimmed(), first)
			return false
		}
	}
	if n.defined == nil {
		n.defined = map[Kind]map[string]config.Pos{}
	}
	if n.defined[kind] == nil {
		n.defined[kind] = map[string]config.Pos{}
	}
	n.defined[kind][name.Trimmed()] = name.Pos
	return true
}

// Alias lets a name stand for an artifact of the registry.
func (n *Names) Alias(kind Kind, name, key string) {
	if n.aliases == nil {
		n.aliases = map[artifact]bool{}
	}
	if n.aliases[artifact{kind, name}] = true; name != key {
		n.building = artifact{kind, name}
		n.use(artifact{kind, key})
	}
}

// Uses yields what an artifact names.
func (n *Names) Uses(kind Kind, name string) iter.Seq2[Kind, string] {
	return func(yield func(Kind, string) bool) {
		for _, a := range n.uses[artifact{kind, name}] {
			if !yield(a.kind, a.name) {
				return
			}
		}
	}
}

// Count is how many artifacts of a kind are defined.
func (n *Names) Count(kind Kind) int { return len(n.defined[kind]) }

// Refer notes a name that is a warning if it is not defined, and a fault if it is then reached.
func (n *Names) Refer(kind Kind, name config.Value) string {
	return n.add(ref{kind, name, false})
}

// Require notes a name without which messages would be lost or stuck.
func (n *Names) Require(kind Kind, name config.Value) string { return n.add(ref{kind, name, true}) }

func (n *Names) add(r ref) string {
	if !r.name.Empty() {
		n.refs = append(n.refs, r)
		n.use(artifact{r.kind, r.name.Trimmed()})
	}
	return r.name.Trimmed()
}

// Check reports the names that are not defined.
func (n *Names) Check() {
	// The search for a near name costs a pass over all names, so a flood of findings goes without.
	hints := 200
	for _, r := range n.refs {
		name := r.name.Trimmed()
		// The sequence "fault" has a default.
		if _, ok := n.defined[r.kind][name]; ok || n.aliases[artifact{r.kind, name}] || r.kind == KindSequence && name == FaultSequence && !r.vital {
			continue
		}
		var hint string
		if hints--; hints >= 0 {
			hint = near.Hint(name, slices.Collect(maps.Keys(n.defined[r.kind])))
		}
		if hint == "" && config.IsRegistryKey(name) {
			hint = "; put the resource in the folder registry beside the configuration, or add the .car that has it"
		} else if hint == "" {
			hint = "; define it, or add the file that does with --config"
		}
		if r.vital {
			r.name.Undefined(config.Error, name, "no %s %q%s", r.kind, name, config.Detail(hint))
		} else {
			r.name.Undefined(config.Warning, name, "no %s %q, so a message that gets here faults%s", r.kind, name, config.Detail(hint))
		}
	}
}
