package store

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

// markLength is how much of a digest of files is saved. They may hold a password, which the whole
// digest would let anybody test guesses against.
const markLength = 4

// DigestFiles returns a digest of the files that a store's parameters name, or "" if there are none.
func DigestFiles(plugin sdk.Description, params sdk.Params) string {
	var digests []byte
	for _, param := range plugin.Params {
		// A path that was found is absolute. Any other value is a URL, or names no file.
		path := params[param.Name]
		if param.Type != sdk.Path || !filepath.IsAbs(path) {
			continue
		}
		content, _ := config.ReadFile(path) // One that cannot be read differs from one that can.
		digest := sha256.Sum256(content)
		digests = append(digests, digest[:]...)
	}
	if digests == nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(digests))
}

func markOf(digest string) string { return digest[:min(len(digest), markLength)] }

// warnIfMoved is called before a store takes the place of one with its name and class. Only a plugin
// knows which parameters say where the messages are, so any change may have left some behind.
func (s *Set) warnIfMoved(o *Open) {
	if !o.IsDurable() || o.KeepsData() {
		return
	}
	var before entry
	var hidden []string
	if old := s.open[o.Name]; old != nil && old.identity() == o.identity() {
		before = entryOf(old.Definition)
		hidden = changedBehindMasks(old.Definition, o.Definition)
	} else if l := s.leftovers[o.identity()]; l != nil {
		before = l.entry
	}
	now := entryOf(o.Definition)
	if before.Params == nil {
		return
	}
	changed := changedParams(before.Params, now.Params)
	changed = slices.Compact(slices.Sorted(slices.Values(append(changed, hidden...))))
	if len(changed) == 0 && before.Files != now.Files {
		changed = []string{"a file that they name"}
	}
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

// changedBehindMasks finds a change that the catalogue cannot show, as of a broker's URL that is
// itself a secret. A new password is none: the store is the same.
func changedBehindMasks(before, now Definition) []string {
	return slices.DeleteFunc(changedParams(before.Params, now.Params), func(name string) bool {
		declared, _ := now.Plugin.Param(name)
		return declared.Secret || credential.IsName(name) || credential.MaskByForm(before.Params[name]) == credential.MaskByForm(now.Params[name])
	})
}

func describeParams(params sdk.Params) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(params)) {
		pairs = append(pairs, fmt.Sprintf("%s=%s", name, params[name]))
	}
	return strings.Join(pairs, " ")
}
