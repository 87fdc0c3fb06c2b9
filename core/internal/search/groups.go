package search

import (
	"cmp"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// MaxGroups bounds the memory of [Groups].
const MaxGroups = 1000

// Groups counts failures by cause. The zero value has none.
type Groups struct {
	byCause map[string]*adminapi.FailureGroup
	// Ungrouped counts the failures whose causes came after the first [MaxGroups]. Every group's count is exact.
	Ungrouped int64
}

// Add counts a record's last failure, if it has one.
func (g *Groups) Add(r *sdk.Record) {
	last, failed := lastFailure(r)
	if !failed {
		return
	}
	general := generalise(message.CredentialsOf(r).Mask(last.text), r)
	cause := causeOf(last.status, general)
	group := g.byCause[cause]
	if group == nil {
		if len(g.byCause) == MaxGroups {
			g.Ungrouped++
			return
		}
		// The error has to be one that a filter takes.
		shown := strings.TrimSpace(cutText(general, MaxText))
		group = &adminapi.FailureGroup{Status: last.status, Error: strings.Clone(shown), Cause: cause}
		if g.byCause == nil {
			g.byCause = map[string]*adminapi.FailureGroup{}
		}
		g.byCause[cause] = group
	}
	group.Count++
	if last.at.IsZero() {
		return
	}
	if group.First.IsZero() || last.at.Before(group.First) {
		group.First = last.at.UTC()
	}
	if last.at.After(group.Last) {
		group.Last = last.at.UTC()
	}
}

// List returns the groups, the most common first.
func (g *Groups) List() []adminapi.FailureGroup {
	list := make([]adminapi.FailureGroup, 0, len(g.byCause))
	for _, group := range g.byCause {
		list = append(list, *group)
	}
	slices.SortFunc(list, func(a, b adminapi.FailureGroup) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Status, b.Status), cmp.Compare(a.Error, b.Error), cmp.Compare(a.Cause, b.Cause))
	})
	return list
}
