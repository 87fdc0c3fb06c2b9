package admin_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/sdk"
)

// headers takes names and values in turn.
func headers(pairs ...string) []sdk.Header {
	var list []sdk.Header
	for pair := range slices.Chunk(pairs, 2) {
		list = append(list, sdk.Header{Name: pair[0], Value: pair[1]})
	}
	return list
}

func correcting(store, id string, c admin.Correction) admin.Order {
	return admin.Order{Verb: admin.Replay, Store: store, IDs: []string{id}, Correction: &c}
}

// park puts a message in "other" that has failed in "orders".
func (r rig) park(record sdk.Record) {
	r.t.Helper()
	record.Failure = &sdk.Failure{Store: "orders", At: time.Now()}
	check(r.t, r.Stores.Move(r.t.Context(), "other", &record))
}

func (r rig) wantOriginals(want int) {
	r.t.Helper()
	kept, err := r.Stores.Originals().List()
	check(r.t, err)
	if len(kept) != want {
		r.t.Fatalf("%d originals are kept, want %d", len(kept), want)
	}
}

func TestCorrectedHeadersLeaveTheBodyAndItsDigestsAlone(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		typed := func(name string) sdk.Property {
			return sdk.Property{Scope: sdk.HeaderScope, Name: name, Type: "INTEGER"}
		}
		r.park(sdk.Record{
			ID: "a", Body: []byte("packed"), Properties: []sdk.Property{typed("count"), typed("size")},
			Headers: headers("Content-Encoding", "br", "Content-MD5", "same", "count", "1", "size", "1", "X-Old", "1", "X-Tag", "1", "X-Tag", "2"),
		})
		r.finish(correcting("other", "a", admin.Correction{Headers: headers("COUNT", "2", "size", "large", "x-old", "", "x-tag", "3", "X-New", "4")}), 1, 0)
		got := r.holds("orders", "a")[0]
		want := headers("Content-Encoding", "br", "Content-MD5", "same", "count", "2", "size", "large", "X-Tag", "3", "X-New", "4")
		if string(got.Body) != "packed" || !slices.Equal(got.Headers, want) {
			t.Errorf("got %q with %v", got.Body, got.Headers)
		}
		if !slices.Contains(got.Properties, typed("count")) || slices.Contains(got.Properties, typed("size")) {
			t.Errorf("only the header whose value suits its type is to keep that: %v", got.Properties)
		}
	})
}

func TestACorrectionThatDoesNotParseChangesNothingUnlessForced(t *testing.T) {
	const envelope = `<e:Envelope xmlns:e="http://www.w3.org/2003/05/soap-envelope"><e:Body/></e:Envelope>`
	withRig(t, func(t *testing.T, r rig) {
		for _, c := range []struct{ contentType, body, want string }{
			{"application/json", `{"a": 1}`, ""},
			{"application/json", `{"a": `, "not JSON"},
			{"application/json", ``, "empty"},
			{"application/json", "\"\xe9\"", "not UTF-8"},
			{"application/json; charset=us-ascii", `"plain"`, ""},
			{"application/json; charset=us-ascii", `"é"`, "line 1 of the body has a byte"},
			{"application/json; charset=hush", `1`, "charset in its Content-Type"},
			{"application/problem+json", `[`, "not JSON"},
			{"text/xml; charset=ISO-8859-1", "<a>\xe9\r\n\n</a>", ""},
			{"text/xml", "<?xml version='1.0' encoding='ISO-8859-1'?><a>\xe9</a>", ""},
			{"text/xml", "<a>\uFFFD</a>", ""},
			{"text/xml", "<a>", "not XML"},
			{"application/xml", " ", "not XML"},
			{"application/soap+xml", envelope, ""},
			{"application/soap+xml", "<a/>", "no envelope"},
			{"text/plain; charset=utf-8", "\xe9", "not UTF-8"},
			{"text/plain", "\xe9", ""},
			{"application/pdf", "{", ""},
		} {
			r.park(sdk.Record{ID: "a", Body: []byte("old")})
			order := correcting("other", "a", admin.Correction{Body: []byte(c.body), Headers: headers("Content-Type", c.contentType)})
			if c.want != "" {
				_, err := r.run(order)
				if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hush") {
					t.Fatalf("%q as %s: got %v, want %q", c.body, c.contentType, err, c.want)
				}
				r.holds("orders")
				r.holds("other", "a")
				r.wantOriginals(0)
				order.Correction.Force = true
			}
			r.finish(order, 1, 0)
			if got := r.holds("orders", "a")[0].Body; string(got) != c.body {
				t.Errorf("got %q, want %q", got, c.body)
			}
			r.finish(admin.Order{Verb: admin.Remove, Store: "orders", IDs: []string{"a"}}, 1, 0)
			r.wantOriginals(0)
		}
	})
}

func TestHeadersAloneDoNotMendADamagedMessage(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		damaged := message.WithFailure(&sdk.Record{ID: "a", Body: []byte("half")}, sdk.UnreadableRecord, &sdk.Failure{Store: "orders"})
		check(t, r.Stores.Move(t.Context(), "other", damaged))
		r.finish(correcting("other", "a", admin.Correction{Headers: headers("X-Tag", "1"), Force: true}), 0, 1)
		r.holds("orders")
	})
}

func TestAMessageStaysAsItIsIfItsOriginalCannotBeKept(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.park(sdk.Record{ID: "a", Body: []byte("old")})
		check(t, os.WriteFile(filepath.Join(r.Stores.Originals().DataDir, "originals"), nil, 0o600))
		if _, err := r.run(correcting("other", "a", admin.Correction{Body: []byte("new")})); err == nil {
			t.Fatal("the message was corrected")
		}
		r.holds("orders")
		r.holds("other", "a")
	})
}

func TestOnlyAReplacementGetsIntoAFullStore(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("small", nil, "a", "b")
		r.finish(correcting("small", "a", admin.Correction{Body: []byte("new")}), 1, 0)
		if _, stillMarked := r.holds("small", "b", "a")[1].CutReplacement(); stillMarked {
			t.Error("the message would pass the limits of the next store too")
		}

		// A plugin of an earlier release does not know the mark, and keeps it.
		kept := (&sdk.Record{ID: "d"}).AsReplacement()
		if err := r.Stores.Move(t.Context(), "small", kept); !errors.Is(err, sdk.ErrFull) {
			t.Fatalf("a move of a record that has kept its mark got %v", err)
		}

		r.put("other", &sdk.Failure{Store: "small"}, "c")
		_, err := r.run(correcting("other", "c", admin.Correction{Body: []byte("new")}))
		if err == nil || !strings.Contains(err.Error(), "store is full") {
			t.Fatalf("got %v", err)
		}
		r.holds("other", "c")
		r.wantOriginals(1)
	})
}

func TestAnOldOriginalIsPrunedOnlyIfNoStoreHoldsItsMessage(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("orders", nil, "gone", "held")
		for _, id := range []string{"gone", "held"} {
			r.finish(correcting("orders", id, admin.Correction{Body: []byte("new")}), 1, 0)
		}
		folder := r.Stores.Originals()
		for _, record := range r.holds("orders", "gone", "held") {
			folder.MarkSeen(message.OriginalName(record)) // The file's own time is not the test's virtual one.
		}
		// This stands for another node.
		consumer, err := r.Stores.Get("orders").Consume(t.Context(), sdk.ConsumerConfig{})
		check(t, err)
		leases, err := consumer.Receive(t.Context(), 1)
		check(t, err)
		check(t, consumer.Ack(t.Context(), []sdk.Receipt{leases[0].Receipt}))
		check(t, consumer.Close())

		r.Stores.PruneOriginals(t.Context())
		r.wantOriginals(2)
		time.Sleep(365 * 24 * time.Hour)
		r.Stores.PruneOriginals(t.Context())
		r.wantOriginals(1)
		_, err = folder.Read(message.OriginalName(r.holds("orders", "held")[0]))
		check(t, err)
	})
}

func TestAReplyToACorrectedMessageIsNotTakenForCorrected(t *testing.T) {
	corrected := message.WithCorrection(&sdk.Record{ID: "a"}, time.Now(), message.NewOriginalName("a"))
	for id, want := range map[string]bool{"a": true, "reply": false} {
		stored, err := message.FromRecord(corrected, 0).Record(id, "")
		check(t, err)
		if hasOriginal := message.OriginalName(stored) != ""; hasOriginal != want || message.CorrectedAt(stored).IsZero() == want {
			t.Errorf("stored as %q, it has %v", id, stored.Properties)
		}
	}
}

// diary is a [track.Recorder].
type diary []string

func (d *diary) Record(r *sdk.Record, e track.Event) {
	*d = append(*d, strings.TrimSpace(fmt.Sprintln(r.ID, e.Kind, e.Store, e.Error)))
}

func TestOnlyWhatAnOperatorHasReallyDoneIsTracked(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		var got diary
		r.Track = &got
		r.put("orders", nil, "a")
		r.put("small", nil, "b", "c")
		one := []string{"a"}
		if _, err := r.run(admin.Order{Verb: admin.Move, Store: "orders", To: "small", IDs: one}); err == nil {
			t.Fatal("a full store took the message")
		}
		r.finish(admin.Order{Verb: admin.Move, Store: "orders", To: "orders.failed", IDs: one}, 1, 0)
		r.finish(correcting("orders.failed", "a", admin.Correction{Body: []byte("new")}), 1, 0)
		r.finish(admin.Order{Verb: admin.Move, Store: "orders", To: "other", IDs: one}, 1, 0)
		r.finish(admin.Order{Verb: admin.Remove, Store: "other", IDs: one}, 1, 0)
		want := diary{
			"a parked orders.failed moved by an operator", "a corrected orders.failed", "a replayed orders",
			"a moved other", "a dropped other removed by an operator",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}
