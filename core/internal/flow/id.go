package flow

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/esb/esb/core/internal/message"
)

// IDHeader carries the ID of a hand-off to a backend. This is its canonical form.
const IDHeader = "Esb-Message-Id"

// DeriveID returns an ID that is the same whenever it is made from the same two values.
func DeriveID(id, part string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(id+"#"+part)).String()
}

// plainID returns a caller's ID as it is if an operator could read and type it, and else one that is
// made from it. A fault handler may store the message under that ID.
func plainID(id string) string {
	const maxLength = 128
	if len(id) > maxLength || strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return DeriveID(id, "caller")
	}
	return id
}

// ids is what a flow makes the IDs of its hand-offs from.
type ids struct {
	// callers is the ESB-Message-Id header that the message came with, if any.
	callers string

	mu sync.Mutex
	// base is the message's ID or, once it has proved to be a repeat, the first request's.
	base string
	// ownTaken is set once a hand-off has had the base itself.
	ownTaken bool
	// stored is the ID of the first record that was stored outside any split or loop.
	stored string
	// partsRepeat is the request that stored parts have repeated, and partIsNew is set if any did not.
	partsRepeat string
	partIsNew   bool
}

// forCaller is the ID that a 202 gives.
func (i *ids) forCaller() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.partIsNew {
		return cmp.Or(i.stored, i.base)
	}
	return cmp.Or(i.stored, i.partsRepeat, i.base)
}

// derive returns the ID of a branch or a step.
func (i *ids) derive(name uuid.UUID) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return DeriveID(i.base, name.String())
}

// caller is a step that has called a sequence.
type caller struct {
	step  *Step
	outer *caller
}

// here names the running step, with the steps that called it and the part that it runs for. The
// name depends on the paths of those steps alone, and so not on what else has run.
func (mc *Context) here() uuid.UUID {
	var paths []byte
	for c := (&caller{mc.step, mc.calls}); c != nil; c = c.outer {
		if c.step != nil {
			paths = append(paths, c.step.Path[:]...)
		}
	}
	return uuid.NewSHA1(mc.part, paths)
}

// numbered names one of the parts that a step has made.
func numbered(step uuid.UUID, index int) uuid.UUID {
	return uuid.NewSHA1(step, binary.AppendVarint(nil, int64(index)))
}

// destination is what a hand-off's ID may depend on.
type destination struct {
	// store is the name of a store, or "" for a backend.
	store     string
	mayAnswer bool
}

// handOffID returns the ID under which the running step stores or sends a message. It is the same
// each time that the flow is tried, so that a backend can tell a repeat, and differs between the
// steps of one flow, so that it takes no second message for one.
//
// carried is the open debts whose message it holds. A fault handler that takes care of the message
// only tries it again, so that keeps the ID of the last hand-off that failed.
func (mc *Context) handOffID(m *message.Message, to destination, carried []*debt) string {
	takesCare := mc.handling != nil && len(carried) > 0
	returns := takesCare && mc.returnsToItsStore(m, to)
	if takesCare && !returns {
		for _, d := range slices.Backward(carried) {
			if d.handOffID != "" && d.part == mc.part {
				return d.handOffID
			}
		}
	}
	own := mc.isOnlyHandOff(to) && (mc.handling == nil || takesCare)
	if own && mc.run.Reports {
		own = m.Fingerprint().Holds(mc.began[0])
	}

	ids := &mc.run.ids
	ids.mu.Lock()
	defer ids.mu.Unlock()
	base := ids.base
	if to.store == "" && mc.run.Attempt == 0 && mc.hasCallersID(m) {
		// The caller may be another esb, whose retries must look alike to the backend too.
		base = plainID(ids.callers)
	}
	if returns || own && !ids.ownTaken {
		ids.ownTaken = true
		return base
	}
	return DeriveID(base, mc.here().String())
}

// hasCallersID reports whether a message came with an ESB-Message-Id that the configuration has left to it.
func (mc *Context) hasCallersID(m *message.Message) bool {
	callers := mc.run.ids.callers
	return mc.keptCallersID || callers != "" && m.Header.Get(IDHeader) == callers
}

// returnsToItsStore reports whether a stored message goes back as it came. The same flow will
// take it again, and must then make the same IDs.
func (mc *Context) returnsToItsStore(m *message.Message, to destination) bool {
	return to.store != "" && to.store == mc.run.Store && m.Fingerprint().Same(mc.began[0])
}

// isOnlyHandOff reports whether the flow's sequence can hand off nowhere but at the running step.
func (mc *Context) isOnlyHandOff(to destination) bool {
	if mc.whole != nil || mc.afterReply {
		return false
	}
	most := mc.Env.mostHandOffs(mc.run.Sequence)
	// A send with no endpoint is usually an answer, and so has not been counted.
	if to.mayAnswer {
		return most == 0
	}
	return most <= 1
}

// idIn returns the ID that the running step gave in an earlier request, given the one that it gives now.
func (mc *Context) idIn(first, id string) string {
	if id == mc.run.origin {
		return first
	}
	return DeriveID(first, mc.here().String())
}

// noteStored notes a write for the caller's sake. first is the request that it repeats, or "".
func (mc *Context) noteStored(id, first string) {
	ids := &mc.run.ids
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if mc.whole != nil {
		ids.partsRepeat = cmp.Or(ids.partsRepeat, first)
		ids.partIsNew = ids.partIsNew || first == ""
		return
	}
	if first != "" {
		// The flow goes on as the first request's did, so that its later hand-offs are repeats too.
		if id == ids.base {
			id = first
		} else {
			id = DeriveID(first, mc.here().String())
		}
		ids.base = first
		mc.ID = first
	}
	ids.stored = cmp.Or(ids.stored, id)
}
