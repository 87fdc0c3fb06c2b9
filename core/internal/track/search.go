package track

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
)

// search reads the files for one look-up.
type search struct {
	ctx      context.Context
	segments []segment
	// horizon is the time before which entries have expired, though their segment has not.
	horizon time.Time
	indexes indexReader
	blocks  blockReader
	// damaged is set once a file could not be read, and vanished once one was not there.
	damaged, vanished bool
}

// place is where a block is. segment is an index of [search.segments].
type place struct {
	segment int
	offset  int64
}

func (a place) compare(b place) int {
	return cmp.Or(cmp.Compare(a.segment, b.segment), cmp.Compare(a.offset, b.offset))
}

func (s *search) fail(err error) {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.vanished = true
	case err != nil:
		s.damaged = true
	}
}

// locate visits the blocks of each of some terms, oldest first.
func (s *search) locate(terms []term, visit func(term, place)) {
	terms = slices.Compact(slices.Sorted(slices.Values(terms)))
	for i := 0; i < len(s.segments) && s.ctx.Err() == nil; i++ {
		s.fail(s.locateIn(&s.segments[i], terms, func(p posting) { visit(p.term(), place{i, p.offset()}) }))
	}
}

func (s *search) locateIn(segment *segment, sorted []term, visit func(posting)) error {
	if segment.indexSize == 0 {
		// The first byte of a term rules out most postings.
		var mayMatch [256]bool
		for _, t := range sorted {
			mayMatch[t>>24] = true
		}
		for _, p := range segment.postings {
			if !mayMatch[p.term()>>24] {
				continue
			}
			if _, wanted := slices.BinarySearch(sorted, p.term()); wanted {
				visit(p)
			}
		}
		return nil
	}
	index, err := os.Open(segment.path(indexSuffix))
	if err != nil {
		return err
	}
	defer index.Close()
	return s.indexes.find(index, segment.summary, sorted, visit)
}

// read visits the entries of some blocks that have not expired.
func (s *search) read(places []place, visit func(*rawEntry)) {
	for len(places) > 0 && s.ctx.Err() == nil {
		n := 1
		for n < len(places) && places[n].segment == places[0].segment {
			n++
		}
		s.fail(s.readIn(&s.segments[places[0].segment], places[:n], visit))
		places = places[n:]
	}
}

func (s *search) readIn(segment *segment, places []place, visit func(*rawEntry)) error {
	log, err := os.Open(segment.path(logSuffix))
	if err != nil {
		return err
	}
	defer log.Close()
	horizon := s.horizon.UnixMicro()
	for _, p := range places {
		entries, _, err := s.blocks.read(log, p.offset)
		if err != nil {
			s.fail(err)
			continue
		}
		readable := eachEntry(entries, func(r *rawEntry) {
			if r.micros >= horizon {
				visit(r)
			}
		})
		s.damaged = s.damaged || !readable
	}
	return nil
}
