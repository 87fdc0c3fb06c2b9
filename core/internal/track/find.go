package track

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/adminapi"
)

const (
	// MaxMessages is the most that one answer has.
	MaxMessages = 100
	// maxKeyBlocks bounds the blocks that are read to find which messages have a key.
	maxKeyBlocks = 1000
)

// ErrClosed is the error of a look-up after [Tracker.Close].
var ErrClosed = errors.New("the server is stopping")

// Found is the answer to a look-up.
type Found struct {
	adminapi.Tracking
	// StartedAt is when this server began to track.
	StartedAt time.Time
}

// Note adds a sentence to Partial.
func (f *Found) Note(format string, args ...any) {
	f.Partial = strings.TrimSpace(f.Partial + " " + fmt.Sprintf(format, args...))
}

// Find tells of the messages that have a text as their ID or their business key, or that were made of
// the message with that ID. It sees all that was recorded before the call.
func (t *Tracker) Find(ctx context.Context, text string) (Found, error) {
	for try := 1; ; try++ {
		v, err := t.view(ctx)
		if err != nil {
			return Found{}, err
		}
		s := &search{ctx: ctx, segments: v.segments, horizon: time.Now().Add(-t.options.For)}
		found := s.answer(v, text)
		// The writer may have deleted the oldest segment since, and Since would then promise too much.
		if !s.vanished || try == 3 {
			return found, ctx.Err()
		}
	}
}

func (t *Tracker) view(ctx context.Context) (view, error) {
	answer := make(chan view, 1)
	select {
	case t.looks <- answer:
	case <-t.closing:
		return view{}, ErrClosed
	case <-ctx.Done():
		return view{}, ctx.Err()
	}
	select {
	case v := <-answer:
		return v, nil
	case <-ctx.Done():
		return view{}, ctx.Err()
	}
}

func (s *search) answer(v view, text string) Found {
	found := Found{StartedAt: v.startedAt}
	found.Messages = []adminapi.Tracked{}
	found.Since = s.since()

	ids, more := s.idsOf(text)
	stories := s.storiesOf(ids)
	var cut, onlyRepeated bool
	for _, story := range stories {
		found.Messages = append(found.Messages, story.tell())
		cut = cut || story.isCut()
		onlyRepeated = onlyRepeated || story.isOnlyRepeated()
	}
	if more {
		found.Note("More messages may match; these are the latest %d.", len(stories))
	}
	if cut {
		found.Note("Of a message with very many events, only the first and the latest are shown.")
	}
	if onlyRepeated {
		found.Note("Where only a repeat is known, the repeat was dropped; what became of the first request is not known.")
	}

	// Nothing that was lost before a message was stored can be missing from its story.
	relevant := s.horizon
	if len(stories) == 1 && stories[0].id == text && stories[0].beginsAtTheStart() {
		relevant = found.Messages[0].Events[0].At
	}
	for _, g := range s.gapsSince(relevant, v.gaps) {
		found.Note("%s", describeGap(g))
	}
	if s.damaged || s.vanished || s.lacksASegment() {
		found.Note("Events may be missing: a tracking file is damaged or gone.")
	}
	if v.tight {
		found.Note("Nothing is being tracked now, since the disk is nearly full.")
	}
	return found
}

// since is zero if there are no entries.
func (s *search) since() time.Time {
	for i := range s.segments {
		switch segment := &s.segments[i]; {
		case segment.first.After(s.horizon):
			return segment.first
		case segment.last.After(s.horizon):
			return s.horizon.UTC()
		}
	}
	return time.Time{}
}

func (s *search) lacksASegment() bool {
	n := len(s.segments)
	return n > 0 && s.segments[n-1].number-s.segments[0].number != n-1
}

// idsOf returns the IDs of the latest messages that match a text, and whether there may be others.
func (s *search) idsOf(text string) (ids []name, more bool) {
	asID := name(appendName(nil, message.Shorten(text, maxName)))
	asKey := name(appendName(nil, message.Shorten(text, message.MaxBusinessKey)))
	// Frequent events come last, or one message's failures could fill the bound.
	terms := []term{termOf(asID, false), termOf(asKey, false), termOf(asID, true), termOf(asKey, true)}
	places := map[term][]place{}
	s.locate(terms, func(t term, p place) {
		places[t] = append(places[t], p)
		if len(places[t]) == 2*maxKeyBlocks {
			places[t] = slices.Delete(places[t], 0, maxKeyBlocks)
			more = true
		}
	})

	known := map[string]bool{}
	for _, t := range terms {
		for _, p := range slices.Backward(places[t]) {
			var inBlock []name
			s.read([]place{p}, func(r *rawEntry) {
				if !known[string(r.id)] && (bytes.Equal(r.id, asID) || bytes.Equal(r.origin, asID) || bytes.Equal(r.key, asKey)) {
					known[string(r.id)] = true
					inBlock = append(inBlock, slices.Clone(r.id))
				}
			})
			slices.Reverse(inBlock)
			ids = append(ids, inBlock...)
			if len(ids) > MaxMessages {
				return ids[:MaxMessages], true
			}
		}
		delete(places, t)
	}
	return ids, more
}

// storiesOf looks each message up by its ID, since its earlier events may have had no key. The latest comes first.
func (s *search) storiesOf(ids []name) []*story {
	if len(ids) == 0 {
		return nil
	}
	byID := map[string]*story{}
	places := map[term]*ends[place]{}
	var terms []term
	for _, id := range ids {
		byID[string(id)] = &story{id: id.String()}
		terms = append(terms, termOf(id, false), termOf(id, true))
	}
	for _, t := range terms {
		places[t] = &ends[place]{}
	}
	s.locate(terms, func(t term, p place) { places[t].add(p) })

	var all []place
	for _, of := range places {
		all = append(all, of.all()...)
	}
	slices.SortFunc(all, place.compare)
	s.read(slices.Compact(all), func(r *rawEntry) {
		if story := byID[string(r.id)]; story != nil {
			story.add(r.entry())
		}
	})

	var stories []*story
	for _, id := range ids {
		story := byID[string(id)]
		story.rare.cut = story.rare.cut || places[termOf(id, false)].cut
		story.frequent.cut = story.frequent.cut || places[termOf(id, true)].cut
		if story.count > 0 {
			stories = append(stories, story)
		}
	}
	slices.SortStableFunc(stories, func(a, b *story) int { return b.began.Compare(a.began) })
	return stories
}

// gapsSince returns a gap for each cause of a loss after a time. unwritten are those that are in no file yet.
func (s *search) gapsSince(since time.Time, unwritten []entry) (gaps []entry) {
	var places ends[place]
	s.locate([]term{gapTerm}, func(_ term, p place) { places.add(p) })
	s.read(places.all(), func(r *rawEntry) {
		if r.kind == gap && !r.at().Before(since) {
			gaps = addGap(gaps, r.entry())
		}
	})
	for _, g := range unwritten {
		gaps = addGap(gaps, g)
	}
	return gaps
}
