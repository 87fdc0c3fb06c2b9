package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/esb/esb/sdk"
)

// warnIfMoved is called before a store takes the place of one with its name and class. Only a plugin
// knows which parameters say where the messages are, so any change may have left some behind.
func (s *Set) warnIfMoved(o *Open) {
	if !o.isDurable() || o.KeepsData() || !o.IsMessageStore() {
		return
	}
	var before entry
	if old := s.open[o.Name]; old != nil && old.identity() == o.identity() {
		before = entryOf(old.Definition)
	} else if l := s.leftovers[o.identity()]; l != nil {
		before = l.entry
	}
	now := entryOf(o.Definition)
	if before.Params == nil {
		return
	}
	changed := changedParams(before.Params, now.Params)
	if len(changed) == 0 {
		return
	}
	s.logger.Warn("a store's parameters have changed. If it is now another queue or broker, any messages in the old one are neither delivered nor listed; "+
		"to reach them, configure a store with the old parameters",
		"store", o.Name, "class", o.Plugin.Name, "changed", strings.Join(changed, ", "), "old_parameters", describeParams(before.Params))
}

// changedParams names those that were added, removed or given another value.
func changedParams(before, now sdk.Params) []string {
	both := maps.Clone(before)
	maps.Copy(both, now)
	isSame := func(name string) bool { return before[name] == now[name] }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), isSame)
}

func describeParams(params sdk.Params) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(params)) {
		pairs = append(pairs, fmt.Sprintf("%s=%s", name, params[name]))
	}
	return strings.Join(pairs, " ")
}
