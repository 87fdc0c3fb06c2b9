package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/sdk"
)

// reopenTimeout bounds each call that finds or opens a leftover, so that none holds up a start for good.
const reopenTimeout = time.Minute

// errClosed is shown between a leftover's closing and the next attempt to open it.
var errClosed = errors.New("it is closed until a reload has finished")

// leftover is a store that is no longer configured, and may hold messages. It is kept apart from the
// open stores, so nothing can write to it, and one that is found empty stays so.
//
// Its fields and the map of them are written with both changing and mu held, and read with either.
type leftover struct {
	entry entry
	// definition has the secret parameters too, if the store was configured in this run.
	definition Definition
	// configuredInThisRun says that definition has all the parameters.
	configuredInThisRun bool
	// volatile is set for a store that is not durable, whose messages last only while it is open.
	volatile bool
	// open is nil if the store cannot be opened, and err then says why.
	open *Open
	err  error
	// logged is set once the log has told of it, since the last start or reload.
	logged bool
}

// addLeftover takes a store that only the catalogue or its plugin knows.
func (s *Set) addLeftover(e entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leftovers[e.identity()] = &leftover{entry: e, definition: e.definition(), err: errClosed}
}

// keepAsLeftover takes a store that was configured until now. Open is nil if it has been closed.
func (s *Set) keepAsLeftover(d Definition, open *Open) {
	l := &leftover{entry: entryOf(d), definition: d, configuredInThisRun: true, volatile: !d.IsDurable(), open: open}
	if open == nil {
		l.err = errClosed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leftovers[d.identity()] = l
	// One step, so that the store is never missing from a listing.
	if open != nil {
		delete(s.open, d.Name)
	}
}

func (s *Set) closeLeftover(l *leftover) {
	s.mu.Lock()
	open := l.open
	l.open = nil
	l.err = errClosed
	s.mu.Unlock()
	if open != nil {
		s.closeAll([]*Open{open})
	}
}

func (s *Set) dropLeftover(l *leftover) {
	s.mu.Lock()
	delete(s.leftovers, l.entry.identity())
	s.mu.Unlock()
	s.closeLeftover(l)
}

// dropEmptied is dropLeftover for a store that holds no message.
func (s *Set) dropEmptied(l *leftover) {
	s.dropLeftover(l)
	s.logger.Info("a store that is no longer configured has no messages left under its name, and is not listed any more", "store", l.entry.Name, "class", l.entry.Class)
}

// disturbedLeftovers returns the open ones that a configuration takes back, or whose plugin it replaces.
func (s *Set) disturbedLeftovers(c Config) []*leftover {
	configured := c.index()
	var disturbed []*leftover
	for id, l := range s.leftovers {
		_, madeAgain := s.stillMade(l, configured, c.Made)
		takenBack := madeAgain || configured.stores[id.name].identity() == id
		if l.open != nil && (takenBack || c.replaces(l.open.Plugin)) {
			disturbed = append(disturbed, l)
		}
	}
	return disturbed
}

// openLeftovers finds and opens all the leftovers that it can, and saves the catalogue. The caller
// holds changing.
func (s *Set) openLeftovers(ctx context.Context) {
	s.askPlugins(ctx)
	for _, l := range slices.Collect(maps.Values(s.leftovers)) {
		var err error
		if d, inUse := s.stillMade(l, s.current, s.config.Made); inUse {
			err = s.add(ctx, d)
			if err == nil && d.DeferredOf != "" {
				s.warnOfQueued(ctx, s.Get(d.Name))
			}
		} else if l.open == nil {
			err = s.openLeftover(ctx, l)
		}
		s.mu.Lock()
		l.err = err
		l.logged = false
		s.mu.Unlock()
	}
	s.trySave()
}

// stillMade returns the definition of a leftover that esb would make again beside a configured store.
func (s *Set) stillMade(l *leftover, configured index, made map[string]string) (Definition, bool) {
	if s.Get(l.entry.Name) != nil {
		return Definition{}, false
	}
	if d, defers := configured.deferredNamed(l.entry.identity()); defers {
		return d, true
	}
	// No processor would deliver its messages, so it must be listed as left over.
	if l.entry.DeferredOf != "" {
		return Definition{}, false
	}
	beside, _ := configured.parent(l.entry.definition())
	if beside.Plugin.Name == l.entry.Class {
		return beside.derive(l.entry.Name), true
	}
	// Another store of the class may be on another broker, but not in another folder.
	beside = configured.stores[made[l.entry.Name]]
	return beside.derive(l.entry.Name), beside.Plugin.Name == l.entry.Class && beside.KeepsData()
}

func (s *Set) openLeftover(ctx context.Context, l *leftover) error {
	plugin, installed := s.config.Find.named(l.entry.Class)
	if !installed {
		return fmt.Errorf("its plugin %s is not installed; install it and reload", l.entry.Class)
	}
	d := l.definition
	d.Plugin = plugin
	if d.Inbound && plugin.Inbound != nil {
		d.Plugin.Params = plugin.Inbound.Params
	}
	switch {
	case l.configuredInThisRun:
	case d.KeepsData():
		d.Inbound = false
		d.Plugin = plugin
		d.Params, _ = plugin.Resolve(nil) // the defaults; LocalData promises that none is needed
	case l.entry.Params == nil:
		return errors.New("the release that last ran it saved no parameters; configure it again to reach its messages")
	case len(l.entry.Secrets) > 0:
		// A try without them might lock an account, or reach another broker and find that empty.
		return fmt.Errorf("esb saves no secrets, and it needs %s; configure it again to reach its messages", strings.Join(l.entry.Secrets, ", "))
	}
	// It might open another queue, find that empty, and go.
	if !d.KeepsData() && l.entry.Files != markOf(DigestFiles(d.Plugin.Description, d.Params)) {
		return errors.New("a file that its parameters name has changed, and may now lead to another queue; configure it again to reach its messages")
	}
	ctx, cancel := context.WithTimeout(ctx, reopenTimeout)
	defer cancel()
	open, err := s.openOne(ctx, d)
	s.mu.Lock()
	defer s.mu.Unlock()
	l.definition = d
	l.open = open
	return err
}

// askPlugins has each plugin with files in its folder say which stores hold messages. That finds those
// that the catalogue has lost, or that a release with format 1 left out of it.
func (s *Set) askPlugins(ctx context.Context) {
	classes, err := classesWithFolder(s.dir.Path())
	if err != nil {
		s.logger.Error("cannot look for stores that are no longer configured", "error", err)
	}
	for _, name := range classes {
		plugin, installed := s.config.Find.named(name)
		folder := folderOf(s.dir.Path(), name)
		revision, asked := s.askedPlugins[name]
		hasLeftovers := len(s.leftoversOf(name)) > 0
		switch {
		case asked && revision == plugin.Revision && !hasLeftovers:
			continue
		case checkFolder(s.dir.Path(), name) != nil:
			continue
		case !installed && !hasLeftovers:
			s.logger.Warn("a store plugin that is not installed has left files, which may hold messages", "class", name, "folder", folder)
		case plugin.Data != nil:
			if err := s.askPlugin(ctx, plugin, folder); err != nil {
				s.logger.Error("cannot look for stores that are no longer configured", "class", name, "error", err)
				continue
			}
		}
		s.askedPlugins[name] = plugin.Revision
	}
}

func (s *Set) askPlugin(ctx context.Context, plugin config.Class, folder string) error {
	names := slices.Collect(maps.Keys(s.config.Made))
	for _, l := range s.leftoversOf(plugin.Name) {
		names = append(names, l.entry.Name)
	}
	for _, o := range s.List() {
		names = append(names, o.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, reopenTimeout)
	defer cancel()
	reports, err := plugin.Data.Stores(ctx, sdk.DataConfig{Dir: folder, Names: names, Logger: s.logger})
	if err != nil {
		return err
	}
	holding := map[string]bool{}
	for _, report := range reports {
		holding[report.Name] = true
		id := identity{report.Name, plugin.Name}
		open := s.Get(report.Name)
		if s.leftovers[id] == nil && (open == nil || open.identity() != id) {
			s.addLeftover(entry{Name: id.name, Class: id.class})
			s.usedFolders[plugin.Name] = true
		}
	}
	// A store that went by a made-up name is dropped here too, once it is configured under its own.
	for _, l := range s.leftoversOf(plugin.Name) {
		_, inUse := s.stillMade(l, s.current, s.config.Made)
		if !holding[l.entry.Name] && !inUse {
			s.dropEmptied(l)
		}
	}
	return nil
}

func (s *Set) leftoversOf(class string) []*leftover {
	var found []*leftover
	for id, l := range s.leftovers {
		if id.class == class {
			found = append(found, l)
		}
	}
	return found
}
