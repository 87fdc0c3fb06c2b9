package search

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// causes has a line for each cause, with errors that it gives.
var causes = [][]string{
	{`endpoint "shop1" (shop:8080): the backend answered 503`, `in a batch of 7: endpoint "shop1" (shop:8081): the backend answered 503`},
	{`endpoint "shop2" (shop:8080): the backend answered 503`},
	{`endpoint "shop2" (shop:8080): the backend answered 500`},
	{"read tcp 10.0.0.1:50001->10.0.0.2:80: connection reset by peer", "read tcp 10.0.0.1:4->10.0.0.2:80: connection reset by peer"},
	{"dial tcp 10.0.0.2:80: connection refused"},
	{"dial tcp 10.0.0.3:80: connection refused"},
	{"dial tcp [::1]:9000: connection refused", "dial tcp [::1]:9001: connection refused"},
	{"lookup api1 on 10.0.0.53:53: no such host"},
	{"lookup api2 on 10.0.0.53:53: no such host"},
	{`Post "http://api1/v1/orders/4711?for=ann": EOF`, `Post "http://api1/v1/orders/A-7?for=bob": EOF`, `Post "http://api1/v1/orders/own-key?for=": EOF`},
	{`Post "http://api2/v1/orders/4711?for=ann": EOF`},
	{`Post "http://api1/v2/orders/4711?for=ann": EOF`},
	{`Post "http://api1/v1/refunds/4711?for=ann": EOF`},
	{"no reply in 1.5s", "no reply in 1m30s", "no reply in 250µs"},
	{"message own-id is late", "message abcdefab-cdef-4bcd-abcd-abcdefabcdef is late", "message 0198a0c2-0000-7000-8000-000000000001 is late"},
	{"expired at 2026-01-02T12:00:00Z", "expired at 2027-11-12T01:02:03.5+01:00"},
	{"no account for ann@shop.example.com.", "no account for bob@example.org."},
	{"no file invoice-17.pdf", "no file invoice-180.pdf"},
	{"refused with code E17"},
	{"refused with code E18"},
	{"orders.xml:14:7: no such property"},
	{"orders.xml:20:7: no such property"},
	{"bad byte \xff in order 1", "bad byte \xff in order 2"},
	{strings.Repeat("é", MaxText) + " one"},
	{strings.Repeat("é", MaxText) + " another"},
}

func TestAGroupIsOneCauseAndItsFieldsFindItsMessages(t *testing.T) {
	var groups Groups
	lineOf := map[*sdk.Record]int{}
	for line, texts := range causes {
		for _, text := range texts {
			r := withKey(&sdk.Record{ID: "own-id", Failure: &sdk.Failure{Error: text}}, "own-key")
			lineOf[r] = line
			groups.Add(r)
		}
	}
	groups.Add(&sdk.Record{ID: "never failed"})
	list := groups.List()
	if len(list) != len(causes) || list[0].Count != 3 {
		t.Errorf("%d causes make %d groups: %+v", len(causes), len(list), list)
	}
	for _, g := range list {
		byCause := compile(t, adminapi.Filter{Cause: g.Cause})
		byFields := compile(t, adminapi.Filter{Status: &g.Status, Error: g.Error})
		lines := map[int]int64{}
		for r, line := range lineOf {
			if !byCause.Match(r) {
				continue
			}
			lines[line]++
			if !byFields.Match(r) {
				t.Errorf("%q does not find %q", g.Error, r.Failure.Error)
			}
		}
		for line, n := range lines {
			if len(lines) != 1 || n != g.Count || n != int64(len(causes[line])) {
				t.Errorf("%q counts %d, and picks %d of %q", g.Error, g.Count, n, causes[line])
			}
		}
	}
}

func TestCausesBeyondTheBoundAreCountedApart(t *testing.T) {
	var groups Groups
	for hour := range 2 {
		for code := range MaxGroups + 5 {
			groups.Add(&sdk.Record{Failure: &sdk.Failure{At: noon.Add(-time.Duration(hour) * time.Hour), Error: fmt.Sprint("code ", code)}})
		}
	}
	list := groups.List()
	last := list[len(list)-1]
	if len(list) != MaxGroups || groups.Ungrouped != 10 || last.Count != 2 || !last.First.Equal(noon.Add(-time.Hour)) || !last.Last.Equal(noon) {
		t.Errorf("%d groups and %d beside them; the last is %+v", len(list), groups.Ungrouped, last)
	}
}

func BenchmarkGroup(b *testing.B) {
	r := withBody("", "Content-Type", "application/json", "User-Agent", "shop")
	r.Failure = &sdk.Failure{Status: 503, Error: `endpoint "shop" (127.0.0.1:9000): the backend answered 503`}
	var groups Groups
	b.ReportAllocs()
	for b.Loop() {
		groups.Add(r)
	}
}
