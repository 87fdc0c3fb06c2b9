package store

import (
	"context"
	"fmt"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/original"
	"github.com/esb/esb/sdk"
)

// This file keeps the originals of corrected messages for as long as a store holds those.
//
// An original is removed when this node sends, drops or removes its message. Any other is pruned: its
// message went through a sequence, which may have stored it again, or was delivered by another node.

const (
	// lookAfter is how long after a message was last seen the stores are searched for it.
	lookAfter = 7 * 24 * time.Hour
	// keepUnseenFor ends an original whose message may be in a store that cannot be searched.
	keepUnseenFor = 90 * 24 * time.Hour

	firstLook   = time.Hour
	lookEvery   = 24 * time.Hour
	lookPage    = 256
	lookTimeout = 30 * time.Second
)

// Originals returns the node's folder of them.
func (s *Set) Originals() original.Folder { return original.Folder{DataDir: s.dir.Path()} }

// KeepOriginal returns once an original is durable.
func (s *Set) KeepOriginal(name string, o original.Original) error {
	err := s.Originals().Keep(name, o)
	if isDiskFull(err) {
		return fmt.Errorf("%w: %w", sdk.ErrFull, err)
	}
	return err
}

// ForgetOriginal is for a message that is gone for good. It costs no I/O unless that was corrected.
func (s *Set) ForgetOriginal(r *sdk.Record) {
	if name := message.OriginalName(r); name != "" {
		s.Originals().Forget(name)
	}
}

// TidyOriginals prunes them daily until ctx ends.
func (s *Set) TidyOriginals(ctx context.Context) {
	for wait := firstLook; ; wait = lookEvery {
		select {
		case <-time.After(wait):
			s.PruneOriginals(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// PruneOriginals removes those whose messages are in no store. It reads no store unless one is old.
func (s *Set) PruneOriginals(ctx context.Context) {
	folder := s.Originals()
	folder.RemoveUnfinished(time.Now().Add(-lookEvery))
	sought, err := folder.List()
	if err != nil {
		s.logger.Warn("the originals of corrected messages cannot be listed", "error", err)
	}
	for name, lastSeen := range sought {
		if time.Since(lastSeen) < lookAfter {
			delete(sought, name)
		}
	}
	// One look can miss a message that is being moved from a store ahead of it to one behind it.
	sawAll := s.lookForCorrected(ctx, sought)
	sawAllAgain := s.lookForCorrected(ctx, sought)
	if ctx.Err() != nil {
		return
	}
	for name, lastSeen := range sought {
		if sawAll && sawAllAgain || time.Since(lastSeen) > keepUnseenFor {
			folder.Forget(name)
		}
	}
}

// lookForCorrected deletes from sought the originals whose messages it finds. It returns false if it
// could not see all that the stores hold.
func (s *Set) lookForCorrected(ctx context.Context, sought map[string]time.Time) (sawAll bool) {
	var stores []Capabilities
	for _, o := range s.List() {
		stores = append(stores, o.Capabilities)
	}
	for _, u := range s.Unconfigured() {
		stores = append(stores, u.Capabilities)
	}
	sawAll = true
	for _, c := range stores {
		if len(sought) > 0 && !s.lookIn(ctx, c, sought) {
			sawAll = false
		}
	}
	return sawAll
}

func (s *Set) lookIn(ctx context.Context, c Capabilities, sought map[string]time.Time) (sawAll bool) {
	var depth sdk.Depth
	if c.Counter != nil {
		counting, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		var err error
		depth, err = c.Counter.Count(counting)
		if err != nil {
			return false
		}
		if depth.Messages == 0 && !depth.AtLeast {
			return true
		}
	}
	if c.Browser == nil || depth.BrowsingDisturbs {
		return false
	}
	for after := ""; len(sought) > 0; {
		browsing, cancel := context.WithTimeout(ctx, lookTimeout)
		page, err := c.Browser.Browse(browsing, after, lookPage)
		cancel()
		if err != nil {
			return false
		}
		for _, r := range page.Records {
			name := message.OriginalName(r)
			if _, isSought := sought[name]; isSought {
				s.Originals().MarkSeen(name)
				delete(sought, name)
			}
		}
		after = page.Next
		if after == "" {
			break
		}
	}
	return !depth.AtLeast
}
