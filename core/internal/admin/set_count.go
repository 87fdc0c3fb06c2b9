package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/search"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// This file makes a [choice] by browsing, which takes nothing and holds no processor.

const (
	// maxListed is the most fingerprints in one choice.
	maxListed = 1_000_000
	// A dry run for all of a store lists its first messages only, within these limits, and goes by its depth for the others.
	maxListedOfAll = 100_000
	listAllFor     = 2 * time.Second

	sampleSize = 10
	// quietFor is how long a survey tells nothing, so that a quick refusal still gets its HTTP status.
	quietFor = time.Second
)

// ErrCannotCount refuses a filter or a dry run for a store whose class cannot tell what it holds.
var ErrCannotCount = errors.New("cannot be counted")

// survey is one pass of a browser over a store.
type survey struct {
	pick func(*sdk.Record) bool
	// most is how many to pick. Until, unless it is zero, is when to stop.
	most  int
	until time.Time

	scanned int64
	picked  []fingerprint
	sample  []string
	// span is scanned as it was at the last pick.
	span int64
	// passedBytes is the size of the bodies that were not picked.
	passedBytes int64
	// complete is set if it came to the end of the store. Hidden is why the store showed no more, and
	// outOfReach is set if a consumer could not go further.
	complete   bool
	hidden     error
	outOfReach bool
	repeats    repeats

	// These are for a store that remembers only how far it is read. All has every fingerprint. Behind is
	// the ID of the first pick behind a message that stays, and waiting that of the first one that is not parked.
	all     []fingerprint
	behind  string
	waiting string
}

// look carries out a survey of the messages that the store holds now.
func (j *job) look(ctx context.Context, s *survey) error {
	depth, err := j.depth(ctx)
	if err != nil {
		return err
	}
	if depth.AtLeast && !s.until.IsZero() {
		// With no depth to go by, only those that are listed can be counted.
		s.until = time.Time{}
		s.most = maxListed
	}
	s.repeats = repeatsOf(j.source.Plugin.Description)
	began := time.Now()
	result, err := search.Scan(ctx, j.source.Browser, func(r *sdk.Record) bool {
		// What lies beyond the depth has arrived meanwhile.
		s.complete = !depth.AtLeast && s.scanned >= depth.Messages
		if s.complete || !j.goesOn(s) {
			return false
		}
		if s.repeats.wasShown(r) {
			return !s.repeats.goesInCircles(s.scanned)
		}
		j.note(s, r)
		if s.scanned%batchSize == 0 && time.Since(began) > quietFor {
			j.Scanned = s.scanned
			j.tell(j.Progress)
		}
		return true
	})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, sdk.ErrUnavailable):
		return err
	case err != nil:
		s.hidden = err
	case result.Partial != "":
		s.hidden = errors.New(result.Partial)
	case s.repeats.count > 0 && (depth.AtLeast || s.scanned < depth.Messages):
		s.hidden = errShownTwice
	case !result.Stopped:
		s.complete = true
	}
	return nil
}

// goesOn reports whether a survey has a use for another record.
func (j *job) goesOn(s *survey) bool {
	if !j.source.AcksAnyOrder {
		// To get at a message behind another, all must go round, so all must be known.
		return s.scanned < maxListed && (len(s.picked) < s.most || s.behind != "")
	}
	s.outOfReach = j.isOutOfReach(s.scanned-int64(len(s.picked)), s.passedBytes)
	isLate := !s.until.IsZero() && s.scanned >= batchSize && time.Now().After(s.until)
	return len(s.picked) < s.most && !s.outOfReach && !isLate
}

func (j *job) note(s *survey, r *sdk.Record) {
	picked := s.pick(r)
	s.scanned++
	if picked {
		s.picked = append(s.picked, fingerprintOf(r))
		s.span = s.scanned
	} else {
		s.passedBytes += int64(len(r.Body))
	}
	if picked && len(s.sample) < sampleSize {
		s.sample = append(s.sample, fmt.Sprintf("%.500s", r.ID))
	}
	if j.source.AcksAnyOrder {
		return
	}
	s.all = append(s.all, fingerprintOf(r))
	if picked && s.behind == "" && s.scanned > int64(len(s.picked)) {
		s.behind = r.ID
	}
	if r.Failure == nil && s.waiting == "" {
		s.waiting = r.ID
	}
}

// choose fixes the messages of the order.
func (j *job) choose(ctx context.Context) (*choice, error) {
	s := j.newSurvey()
	unseen := slices.Clone(j.IDs)
	if j.IDs != nil {
		s.pick = func(r *sdk.Record) bool { return takeName(&unseen, r) }
	}
	if j.source.Browser == nil {
		s.hidden = fmt.Errorf("its class, %s, cannot be browsed", j.source.Plugin.Name)
	} else if err := j.look(ctx, s); err != nil {
		return nil, err
	}
	census, depth, err := j.takeCensus(ctx)
	if err != nil {
		return nil, err
	}
	if len(unseen) > 0 && s.complete {
		return nil, j.missing(unseen[0])
	}
	if s.behind != "" {
		if err := j.whyNotRound(s); err != nil {
			return nil, err
		}
	}
	c := &choice{
		listed: slices.Sorted(slices.Values(s.picked)), span: s.span,
		ids: j.IDs, unseenIDs: unseen, census: census, total: int64(len(s.picked) + len(unseen)),
	}
	if c.census.queued == unlimited {
		c.census.queued = max(depth.Messages, s.scanned)
	}
	j.Scanned = s.scanned
	if j.DryRun {
		j.Sample = slices.Concat(s.sample, unseen[:min(len(unseen), sampleSize-len(s.sample))])
	}
	switch {
	case s.complete:
		return c, nil
	case j.IDs != nil:
		return c, j.checkUnseen(c, s)
	case j.Match != nil:
		return j.withUnseenMatches(c, s)
	}
	return c, j.addTheRest(c, s, depth)
}

func (j *job) newSurvey() *survey {
	s := &survey{pick: func(*sdk.Record) bool { return true }, most: maxListed}
	switch {
	case j.IDs != nil:
		s.most = len(j.IDs)
	case j.Match != nil && j.DryRun:
		s.pick = j.Match
	case j.Match != nil:
		s.pick = func(r *sdk.Record) bool { return !isNewer(r, j.began) && j.Match(r) }
	case j.source.AcksAnyOrder:
		s.most = maxListedOfAll
		s.until = time.Now().Add(listAllFor)
	}
	return s
}

// takeName reports whether a record has one of some IDs, and takes that out of them.
func takeName(ids *[]string, r *sdk.Record) bool {
	i := slices.IndexFunc(*ids, func(id string) bool { return isNamed(r, id) })
	if i >= 0 {
		*ids = slices.Delete(*ids, i, i+1)
	}
	return i >= 0
}

// checkUnseen lets named messages count that a browser has not shown, since a consumer may get further.
func (j *job) checkUnseen(c *choice, s *survey) error {
	if len(c.unseenIDs) == 0 {
		return nil
	}
	if s.hidden == nil {
		return j.tooDeep()
	}
	c.partial = fmt.Sprintf("%d of the messages have not been seen, and may not be there: %v", len(c.unseenIDs), s.hidden)
	return nil
}

// withUnseenMatches completes the choice of a filter that has not seen all of the store.
func (j *job) withUnseenMatches(c *choice, s *survey) (*choice, error) {
	switch {
	case j.source.Browser == nil || s.hidden != nil && s.scanned == 0 && j.DryRun:
		return nil, fmt.Errorf("the matches in message store %q %w: %w", j.Store, ErrCannotCount, s.hidden)
	case s.hidden != nil && !j.DryRun && j.source.AcksAnyOrder:
		// Nobody has been told a count, so the filter can be put to each message as a consumer gets it.
		return &choice{unlisted: unlimited, match: j.Match, census: j.atStart, partial: "the matches are counted as they are taken"}, nil
	case s.hidden != nil:
		c.partial = fmt.Sprintf("only the first %d messages were looked at: %v", s.scanned, s.hidden)
	case s.outOfReach:
		c.partial = fmt.Sprintf("only the first %d messages were looked at: %s", s.scanned, j.reach())
	default:
		c.partial = fmt.Sprintf("only the first %d messages were looked at: esb counts at most %d at once", s.scanned, maxListed)
	}
	return c, nil
}

// addTheRest completes the choice of all messages with those that were not listed.
func (j *job) addTheRest(c *choice, s *survey, depth sdk.Depth) error {
	if j.source.Counter == nil && s.scanned == 0 {
		return fmt.Errorf("the messages in message store %q %w: %w", j.Store, ErrCannotCount, s.hidden)
	}
	if !j.source.AcksAnyOrder && s.scanned > 0 {
		// In a store with several lanes, a new message may be handed over before an old one, so a place says nothing.
		c.partial = fmt.Sprintf("only the first %d messages of this %s store were counted, and it holds more", s.scanned, j.source.Plugin.Name)
		return nil
	}
	if s.repeats.count > 0 {
		// The order in which it showed them cannot be relied on.
		c.partial = fmt.Sprintf("only the %d messages that the broker has shown were counted, and it may hold more", c.total)
		return nil
	}
	c.unlisted = max(depth.Messages-c.total, 0)
	c.total += c.unlisted
	if j.isShared() && len(s.picked) > 0 {
		c.anchor = s.picked[len(s.picked)-1]
	}
	if depth.AtLeast {
		c.partial = fmt.Sprintf("the store tells only of its first %d messages, and may hold more", c.total)
	}
	return nil
}

// deferredElsewhere says what a count misses if the store's deferred messages wait in another on this node.
func (j *job) deferredElsewhere(ctx context.Context) string {
	if j.source.Deferrer != nil || j.source.Unconfigured {
		return ""
	}
	depth, err := j.Stores.Deferred(j.Store).Count(ctx)
	if err == nil && depth.Messages == 0 {
		return ""
	}
	return deferredIn(j.Store + store.DeferredSuffix)
}
