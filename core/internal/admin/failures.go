package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/esb/esb/core/internal/search"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// groupingTime is how long a request may look for failures. It then answers with those that it has seen.
const groupingTime = 20 * time.Second

func (a *api) listFailures(r *http.Request) (any, error) {
	s, browser, err := a.browser(r)
	if err != nil {
		return nil, err
	}
	query, matcher, err := searchQuery(r, "limit")
	if err != nil {
		return nil, err
	}
	limit := int64(math.MaxInt64)
	if text := query.Get("limit"); text != "" {
		limit, err = strconv.ParseInt(text, 10, 64)
		if err != nil || limit < 1 {
			return nil, refuse(http.StatusBadRequest, "limit is %.40q; write the most messages to look at, such as 10000", text)
		}
	}

	ctx, cancel := context.WithTimeout(r.Context(), groupingTime)
	defer cancel()
	var groups search.Groups
	var scanned int64
	repeats := repeatsOf(s.Description)
	result, err := search.Scan(ctx, browser, func(record *sdk.Record) bool {
		if repeats.wasShown(record) {
			return !repeats.goesInCircles(scanned)
		}
		if scanned == limit {
			return false
		}
		scanned++
		if matcher.Match(record) {
			groups.Add(record)
		}
		return true
	})
	partial := s.maskSecrets(result.Partial)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && scanned > 0:
		partial = fmt.Sprintf("the look ended after %v, with more messages to go", groupingTime)
	case err != nil:
		return nil, s.failed(ctx, err)
	case result.Stopped && scanned == limit:
		partial = fmt.Sprintf("the store holds more messages than the limit of %d", limit)
	}
	if repeats.count > 0 {
		partial = joinReasons(partial, errShownTwice.Error())
	}
	if groups.Ungrouped > 0 {
		partial = joinReasons(partial, fmt.Sprintf("only the first %d causes are listed, which leaves out %d of the failures", search.MaxGroups, groups.Ungrouped))
	}
	partial = joinReasons(partial, a.deferredElsewhere(r.Context(), s))

	return direct(func(w http.ResponseWriter) {
		w.Header().Set(adminapi.ScannedHeader, strconv.FormatInt(scanned, 10))
		if partial != "" {
			w.Header().Set(adminapi.PartialHeader, partial)
		}
		answer(w, http.StatusOK, groups.List())
	}), nil
}
