package admin

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/search"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/near"
)

// filterFields are those of an [adminapi.Filter].
var filterFields = []string{"text", "status", "error", "cause", "key", "since", "until"}

// searchQuery checks a query that may have a filter's fields and some others. The matcher is nil if it has no filter.
func searchQuery(r *http.Request, others ...string) (url.Values, *search.Matcher, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, nil, refuse(http.StatusBadRequest, "bad query: %v", err)
	}
	known := slices.Concat(others, filterFields)
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch {
		case !slices.Contains(known, name):
			return nil, nil, refuse(http.StatusBadRequest, "no query parameter %q%s", name, near.Hint(name, known))
		case len(query[name]) > 1:
			return nil, nil, refuse(http.StatusBadRequest, "%s is given more than once", name)
		case query.Get(name) == "" && slices.Contains(filterFields, name):
			return nil, nil, refuse(http.StatusBadRequest, "%s is empty; give it a value, or leave it out", name)
		}
	}
	if !slices.ContainsFunc(filterFields, query.Has) {
		return query, nil, nil
	}
	filter, err := filterIn(query)
	if err != nil {
		return nil, nil, err
	}
	matcher, err := search.Compile(filter)
	if err != nil {
		return nil, nil, refuse(http.StatusBadRequest, "%v", err)
	}
	return query, matcher, nil
}

func filterIn(query url.Values) (f adminapi.Filter, err error) {
	f = adminapi.Filter{Text: query.Get("text"), Error: query.Get("error"), Cause: query.Get("cause"), Key: query.Get("key")}
	if query.Has("status") {
		status, err := strconv.Atoi(query.Get("status"))
		if err != nil {
			return f, refuse(http.StatusBadRequest, "status is %.40q; write a number such as 503, or 0 for a failure that no backend answered", query.Get("status"))
		}
		f.Status = &status
	}
	f.Since, err = timeIn(query, "since")
	if err != nil {
		return f, err
	}
	f.Until, err = timeIn(query, "until")
	return f, err
}

func timeIn(query url.Values, name string) (time.Time, error) {
	if !query.Has(name) {
		return time.Time{}, nil
	}
	// The + of an offset arrives as a space if it was not escaped.
	at, err := time.Parse(time.RFC3339, strings.Replace(query.Get(name), " ", "+", 1))
	// The zero time would be taken for no bound.
	if err != nil || at.IsZero() {
		return at, refuse(http.StatusBadRequest, "%s is %.40q; write a time such as 2026-01-31T09:00:00Z", name, query.Get(name))
	}
	return at, nil
}
