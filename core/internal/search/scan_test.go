package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// queue is a browser whose cursor is an index. A record that has left is nil.
type queue struct {
	sdk.Browser
	records []*sdk.Record
	// hides says that there are more behind the records.
	hides bool
	// before runs ahead of each page.
	before func()
}

func (q *queue) add(n int, storedAt time.Time, body func(i int) string) {
	for range n {
		i := len(q.records)
		q.records = append(q.records, &sdk.Record{ID: strconv.Itoa(i), StoredAt: storedAt, Body: []byte(body(i))})
	}
}

func hay(int) string { return "hay" }

func (q *queue) Browse(ctx context.Context, after string, limit int) (page sdk.Page, err error) {
	if q.before != nil {
		q.before()
	}
	i, _ := strconv.Atoi(cmp.Or(after, "0"))
	if i == len(q.records) && q.hides {
		return page, fmt.Errorf("the broker says: %w", sdk.ErrHidden)
	}
	for ; i < len(q.records) && len(page.Records) < limit; i++ {
		if q.records[i] != nil {
			page.Records = append(page.Records, q.records[i])
		}
	}
	if i < len(q.records) || q.hides {
		page.Next = strconv.Itoa(i)
	}
	return page, ctx.Err()
}

func TestPagesSkipAndRepeatNoMatchWhileMessagesLeave(t *testing.T) {
	m := compile(t, adminapi.Filter{Text: "needle"})
	for _, c := range []struct{ every, limit int }{{1, 1000}, {3, 333}, {500, 1}, {500, 7}, {4500, 50}} {
		random := rand.New(rand.NewPCG(1, 2))
		q := &queue{}
		q.add(5000, noon, func(i int) string {
			if i%c.every == 0 {
				return "needle"
			}
			return "hay"
		})
		q.before = func() {
			for range 20 {
				q.records[random.IntN(len(q.records))] = nil
			}
		}
		seen := map[*sdk.Record]int{}
		for after := ""; ; {
			found, err := Find(t.Context(), q, m, after, c.limit)
			if err != nil || len(found.Records) > c.limit {
				t.Fatalf("%+v: got %d, %v", c, len(found.Records), err)
			}
			for _, r := range found.Records {
				if seen[r]++; seen[r] > 1 || !m.Match(r) {
					t.Fatalf("%+v: %s is repeated, or no match", c, r.ID)
				}
			}
			after = found.Next
			if after == "" {
				break
			}
		}
		if slices.ContainsFunc(q.records, func(r *sdk.Record) bool { return r != nil && m.Match(r) && seen[r] == 0 }) {
			t.Errorf("%+v: a match is skipped", c)
		}
	}
}

func TestASlowSearchReturnsHowFarItHasCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &queue{before: func() { time.Sleep(findTime * 6 / 10) }}
		q.add(3*pageSize, noon, hay)
		found, err := Find(t.Context(), q, compile(t, adminapi.Filter{Text: "needle"}), "", 10)
		if err != nil || found.Scanned != 10+pageSize || found.Next != strconv.Itoa(10+pageSize) {
			t.Errorf("got %+v, %v", found, err)
		}
	})
}

func TestALookStopsWhenItsCallerLeaves(t *testing.T) {
	q := &queue{}
	q.add(3*pageSize, noon, hay)
	ctx, leave := context.WithCancel(t.Context())
	result, err := Scan(ctx, q, func(*sdk.Record) bool {
		leave()
		return true
	})
	if !errors.Is(err, context.Canceled) || result.Scanned != 1 {
		t.Errorf("a scan: %+v, %v", result, err)
	}

	ctx, leave = context.WithCancel(t.Context())
	defer leave()
	pages := 0
	q.before = func() {
		pages++
		if pages == 2 {
			leave()
		}
	}
	_, err = Find(ctx, q, compile(t, adminapi.Filter{Text: "needle"}), "", 10)
	if !errors.Is(err, context.Canceled) || pages != 2 {
		t.Errorf("a search read %d pages: %v", pages, err)
	}
}

func TestAScanEndsThoughIntakeOutrunsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &queue{}
		q.add(pageSize, time.Now().Add(time.Hour), hay) // Another node's clock is ahead.
		q.add(pageSize, time.Now().Add(-time.Hour), hay)
		q.before = func() {
			time.Sleep(time.Second)
			q.add(2*pageSize, time.Now(), hay)
		}
		seen := 0
		result, err := Scan(t.Context(), q, func(*sdk.Record) bool {
			seen++
			return seen < 10*pageSize
		})
		if err != nil || result.Stopped || result.Scanned < 2*pageSize {
			t.Errorf("got %+v, %v", result, err)
		}
	})
}

func TestAStoreThatHidesMessagesHasAnEndAndAReason(t *testing.T) {
	q := &queue{hides: true}
	q.add(400, noon, hay)
	want := Result{Scanned: 400, Partial: "the broker says: " + sdk.ErrHidden.Error()}
	result, err := Scan(t.Context(), q, func(*sdk.Record) bool { return true })
	if err != nil || result != want {
		t.Errorf("a scan: %+v, %v", result, err)
	}
	found, err := Find(t.Context(), q, nil, "", 1000)
	if err != nil || found.Result != want || found.Next != "" || len(found.Records) != 400 {
		t.Errorf("a page: %+v, %v", found.Result, err)
	}
}
