package track

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

const someUUID = "0b0e7f1c-59a4-4a53-9d0c-3c1f6a0e8b21"

func TestAMessageIsFoundAtOnceAndAfterARestart(t *testing.T) {
	r := startRig(t, MinSize)
	at := time.Now().UTC().Truncate(time.Microsecond)
	// Its first store has no track.key.
	r.Record(order(someUUID, ""), Event{At: at, Kind: Stored, Store: "intake", Origin: "request"})
	r.Record(order(someUUID, "4711"), Event{At: at, Kind: Moved, Store: "orders", Left: "intake"})
	r.Record(order(someUUID, "4711"), Event{At: at, Kind: Failed, Store: "orders", Processor: "deliver", Attempt: 3, Status: 503, Error: "away"})
	r.deliver(strings.ToUpper(someUUID), "4712")
	want := adminapi.Event{At: at, Kind: "failed", Store: "orders", Processor: "deliver", Attempt: 3, Status: 503, Error: "away"}
	for range 2 {
		for _, text := range []string{someUUID, "4711", "request"} {
			m := r.one(text)
			if m.ID != someUUID || m.Key != "4711" || kindsOf(m) != "stored moved failed" || m.Events[2] != want {
				t.Errorf("%q finds %+v", text, m)
			}
			r.wantPartial(text, "")
		}
		if got := r.one("4712").ID; got != strings.ToUpper(someUUID) {
			t.Errorf("an ID in capitals came back as %s", got)
		}
		r.wantNone("471")
		if since := r.find("471").Since; !since.Equal(at) {
			t.Errorf("since is %v, want %v", since, at)
		}
		r.restart()
	}
}

func TestTheStateFollowsEveryCopy(t *testing.T) {
	// An event is KIND:STORE or KIND:LEFT>STORE. With @ it is recorded late, with the time of that place in the row.
	for row, want := range map[string]string{
		"stored:a":                                                   "waiting a",
		"stored:a failed:a repeat:a":                                 "retrying a",
		"stored:a delivered:a repeat:a":                              "delivered",
		"stored:a failed:a dropped:a":                                "dropped",
		"delivered:a stored:a@0":                                     "delivered",
		"failed:a parked:a>f stored:a@0":                             "parked f",
		"stored:a parked:a>f delivered:a corrected:f@2 replayed:a@2": "delivered",
		"stored:a parked:f replayed:a":                               "waiting a",
		"stored:a delivered:a delivered:a":                           "delivered",
		"stored:a delivered:a failed:a":                              "retrying a",
		"stored:a stored:a delivered:a":                              "waiting a",
		"stored:a stored:b delivered:a":                              "waiting b",
		"stored:a stored:b delivered:a dropped:b":                    "delivered",
		"stored:a stored:b parked:b>f delivered:a":                   "parked f",
		"stored:a stored:b parked:b>f replayed:b delivered:b":        "waiting a",
		"stored:a failed:a moved:a>a":                                "waiting a",
		"stored:a moved:a>b failed:a delivered:b":                    "retrying a",
		"stored:a failed:a dropped:a.deferred":                       "dropped",
		"failed: stored:a delivered:a":                               "delivered",
		"failed: parked:f":                                           "parked f",
		"failed: parked:f stored:a replayed:f@2 delivered:f@2":       "waiting a",
		"moved:a>b": "waiting b",
	} {
		s := &story{}
		for i, word := range strings.Fields(row) {
			s.addWord(i, word)
		}
		told := s.tell()
		if got := strings.TrimSpace(told.State + " " + told.Store); got != want {
			t.Errorf("%s: got %s, want %s", row, got, want)
		}
		if !slices.IsSortedFunc(told.Events, func(a, b adminapi.Event) int { return a.At.Compare(b.At) }) {
			t.Errorf("%s: out of order: %s", row, kindsOf(told))
		}
	}
}

func (s *story) addWord(place int, word string) {
	word, late, backdated := strings.Cut(word, "@")
	kind, stores, _ := strings.Cut(word, ":")
	e := entry{Event: Event{At: time.Unix(int64(place), 0), Kind: Kind(kind), Store: stores}, backdated: backdated}
	if left, to, moved := strings.Cut(stores, ">"); moved {
		e.Left = left
		e.Store = to
	}
	if backdated {
		e.At = time.Unix(int64(late[0]-'0'), -1)
	}
	s.add(e)
}

func TestAClockThatIsSetBackDoesNotUndoADelivery(t *testing.T) {
	s := &story{}
	s.add(entry{Event: Event{At: time.Unix(100, 0), Kind: Stored, Store: "a"}, backdated: true})
	s.add(entry{Event: Event{At: time.Unix(40, 0), Kind: Delivered, Store: "a"}})
	if got := s.tell().State; got != stateDelivered {
		t.Errorf("the state is %s", got)
	}
}

func TestAParkedMessageThatAnOperatorMovesStaysParked(t *testing.T) {
	r := startRig(t, MinSize)
	r.Record(&sdk.Record{ID: "a", Failure: &sdk.Failure{Error: "refused"}}, Event{Kind: Moved, Store: "archive"})
	if m := r.one("a"); m.State != stateParked || m.Store != "archive" {
		t.Errorf("got %+v", m)
	}
}

func TestARepeatAloneSaysThatTheFirstIsUnknown(t *testing.T) {
	r := startRig(t, MinSize)
	r.Record(order("a", ""), Event{Kind: Repeat, Store: "orders"})
	r.wantPartial("a", "what became of the first request is not known")
}

func TestThousandsOfFailuresHideNeitherTheEndsNorAMove(t *testing.T) {
	r := startRig(t, 1<<30)
	record := order("a", "4711")
	r.deliver("older", "4711")
	r.Record(record, Event{Kind: Stored, Store: "first"})
	const attempts = 3000
	store := "first"
	for attempt := 1; attempt <= attempts; attempt++ {
		r.Record(record, Event{Kind: Failed, Store: store, Attempt: attempt})
		if attempt == attempts/2 {
			store = "second"
			r.Record(record, Event{Kind: Moved, Store: store, Left: "first"})
		}
		if attempt%10 == 0 {
			r.flush()
		}
	}
	r.Record(record, Event{Kind: Delivered, Store: store})
	found := r.find("4711")
	m := found.Messages[0]
	if len(found.Messages) != 2 || m.State != stateDelivered || len(m.Events) != keepFirst+keepLatest+3 {
		t.Fatalf("got %d messages, the first %s with %d events", len(found.Messages), m.State, len(m.Events))
	}
	if m.Events[1].Attempt != 1 || m.Events[keepFirst+1].Kind != "moved" || m.Events[len(m.Events)-2].Attempt != attempts {
		t.Errorf("got %+v", m.Events)
	}
	r.wantPartial("a", "only the first and the latest")
}

func TestAMessageThatGoesRoundHasTheStateOfItsLastEvents(t *testing.T) {
	r := startRig(t, MinSize)
	r.Record(order("a", ""), Event{Kind: Stored, Store: "0"})
	for i := range 500 {
		r.Record(order("a", ""), Event{Kind: Moved, Left: fmt.Sprint(i), Store: fmt.Sprint(i + 1)})
	}
	r.Record(order("a", ""), Event{Kind: Delivered, Store: "500"})
	if m := r.one("a"); m.State != stateDelivered {
		t.Errorf("it is %s in %s", m.State, m.Store)
	}
}

func TestAKeyOfManyMessagesGivesTheLatest(t *testing.T) {
	r := startRig(t, 4*MinSize)
	r.deliverMany(0, 20_000, "shared")
	found := r.find("shared")
	if len(found.Messages) != MaxMessages || found.Messages[0].ID != "19999" || found.Messages[MaxMessages-1].ID != "19900" {
		t.Fatalf("got %d messages, from %s", len(found.Messages), found.Messages[0].ID)
	}
	r.wantPartial("shared", "these are the latest 100")
	r.wantPartial("77", "")
}

func TestLongAndOddNamesAreBoundedAndFound(t *testing.T) {
	r := startRig(t, MinSize)
	long := strings.Repeat("é", 50_000)
	r.deliver(long+"1", long+"a")
	r.deliver(long+"2", long+"b")
	r.deliver(sdk.Unnamed+"abc#1", "\x00\xff")
	m := r.one(long + "a")
	if len(m.ID) > maxName || len(m.Key) > 128 || r.one(long+"1").ID != m.ID || r.one(m.ID).ID != m.ID || r.one(m.Key).ID != m.ID {
		t.Errorf("got %+v", m)
	}
	if r.one(sdk.Unnamed+"abc").ID != r.one("\x00\xff").ID {
		t.Error("a message without an ID is not found as its store lists it")
	}
}

func TestNoBodyReplyOrCredentialIsKept(t *testing.T) {
	r := startRig(t, MinSize)
	record := &sdk.Record{
		ID: "a", Body: []byte("private body"), Headers: []sdk.Header{{Name: "X-Api-Key", Value: "private-key"}},
		Failure: &sdk.Failure{Reply: []byte("private reply")},
	}
	for _, text := range []string{
		"no such user private-key at http://me:private@host/",
		"shop: answered with the SOAP fault Client: private reason",
		strings.Repeat("x", maxError-7) + "private-key" + strings.Repeat("é", 1<<20),
	} {
		r.Record(record, Event{Kind: Failed, Error: text})
	}
	r.restart()
	log, err := os.ReadFile(r.file("00000001.log"))
	check(t, err)
	var stored string
	eachBlock(log, func(_ int64, entries []byte) { stored += string(entries) })
	if strings.Contains(stored, "priv") || !strings.Contains(stored, "no such user") || len(stored) > 2*maxError {
		t.Errorf("the log holds %q", stored)
	}
}

func TestALookUpEndsWithItsCallerOrTheServer(t *testing.T) {
	tracker := New(Options{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := tracker.Find(ctx, "a"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	tracker.Close()
	if _, err := tracker.Find(t.Context(), "a"); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
}
