package store_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/memory"
)

// reader is a consumer as a processor has one.
type reader struct {
	sdk.Consumer
	sdk.DeferringConsumer
	t *testing.T
}

type source interface {
	Consume(context.Context, sdk.ConsumerConfig) (sdk.Consumer, error)
}

func (s *site) readFrom(from source, takes sdk.Takes) reader {
	s.t.Helper()
	consumer, err := from.Consume(s.t.Context(), sdk.ConsumerConfig{Name: "deliver", Takes: takes})
	check(s.t, err)
	s.t.Cleanup(func() { _ = consumer.Close() })
	return reader{consumer, consumer.(sdk.DeferringConsumer), s.t}
}

func (s *site) reader(name string, takes sdk.Takes) reader {
	s.t.Helper()
	return s.readFrom(s.Get(name), takes)
}

// take fails unless the next leases have these IDs.
func (r reader) take(ids ...string) []sdk.Lease {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	var leases []sdk.Lease
	for len(leases) < len(ids) {
		more, err := r.Receive(ctx, len(ids)-len(leases))
		check(r.t, err)
		leases = append(leases, more...)
	}
	for i, lease := range leases {
		if lease.Record.ShownID() != ids[i] {
			r.t.Fatalf("lease %d is of %q, want %q", i, lease.Record.ID, ids[i])
		}
	}
	return leases
}

// afterFailures is the attempts of a message that has failed so often.
func afterFailures(n int) string {
	var attempts message.Attempts
	for range n {
		attempts = attempts.With(time.Now(), sdk.Outcome{Action: sdk.ActionSend, Status: 503, Error: "busy"})
	}
	return attempts.Encode()
}

func (r reader) fail(lease sdk.Lease, times int) {
	r.t.Helper()
	check(r.t, r.SaveAttempts(r.t.Context(), []sdk.LeaseAttempts{{Receipt: lease.Receipt, Attempts: afterFailures(times)}}))
}

func (r reader) ack(lease sdk.Lease) {
	r.t.Helper()
	check(r.t, r.Ack(r.t.Context(), []sdk.Receipt{lease.Receipt}))
}

func wantTries(t *testing.T, r *sdk.Record, want int) {
	t.Helper()
	if got := message.AttemptsOf(r).Tries(); got != want {
		t.Fatalf("%s has failed %d times, want %d", r.ID, got, want)
	}
}

func (s *site) attemptFiles(want int) []string {
	s.t.Helper()
	files, err := filepath.Glob(s.file(datadir.AttemptsFolder + "/*"))
	check(s.t, err)
	if len(files) != want {
		s.t.Fatalf("the files of attempts are %q, want %d", files, want)
	}
	return files
}

func TestABrokersMessageKeepsItsAttemptsUntilItIsAcknowledged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker", "other broker")
	s.fill("orders", 2)
	check(t, s.Move(t.Context(), "other", &sdk.Record{ID: "orders0"}))
	r := s.reader("orders", sdk.TakesQueued)
	r.fail(r.take("orders0")[0], 2)

	s.start("orders broker", "other broker")
	page, err := s.Get("orders").Browser.Browse(t.Context(), "", 10)
	check(t, err)
	wantTries(t, page.Records[0], 2)
	wantTries(t, page.Records[1], 0)
	found, err := s.Get("orders").Browser.Find(t.Context(), "orders0")
	check(t, err)
	wantTries(t, found, 2)
	wantTries(t, s.reader("other", sdk.TakesQueued).take("orders0")[0].Record, 0)

	r = s.reader("orders", sdk.TakesQueued)
	lease := r.take("orders0")[0]
	check(t, r.Release(t.Context(), []sdk.Receipt{lease.Receipt}))
	wantTries(t, r.take("orders0")[0].Record, 2)
	check(t, r.Close())
	r = s.reader("orders", sdk.TakesQueued)
	lease = r.take("orders0")[0]
	wantTries(t, lease.Record, 2)
	r.ack(lease)
	s.attemptFiles(0)
}

func TestHealthyMessagesOnABrokerTouchNoFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.classes["badger"] = withOpenStore(s.classes["badger"], failToOpen)
	s.start("orders broker")
	s.fill("orders", 1)
	before := s.snapshot()
	s.reader("orders", sdk.TakesDue)
	r := s.reader("orders", sdk.TakesQueued)
	r.ack(r.take("orders0")[0])
	s.wantDeferredKeys("orders", "a", false)
	depth, err := s.Deferred("orders").Count(t.Context())
	if err != nil || depth.Deferred != 0 || s.snapshot() != before {
		t.Errorf("got %+v, %v, and the directory\n%s", depth, err, s.snapshot())
	}
}

func TestMessagesWithoutAnIDAreKnownByTheirContentAndShareNoCount(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker")
	const shown = sdk.Unnamed + "abc"
	for i := range 3 {
		check(t, s.Move(t.Context(), "orders", &sdk.Record{ID: fmt.Sprint(shown, "#", i)}))
	}
	r := s.reader("orders", sdk.TakesQueued)
	r.fail(r.take(shown)[0], 2)
	twin := r.take(shown)[0]
	wantTries(t, twin.Record, 0)
	r.ack(twin)
	check(t, r.Close())

	leases := s.reader("orders", sdk.TakesQueued).take(shown, shown)
	wantTries(t, leases[0].Record, 2)
	wantTries(t, leases[1].Record, 0)
}

func TestTheFormatOfAttemptsIsPinnedAndDamageOnlyRestartsACount(t *testing.T) {
	t.Parallel()
	const name = "attempts/ca74450f497728cc6fa815167710f3a1"
	const content = `{
  "format": 1,
  "attempts": "text",
  "checksum": "3a8cfbc2"
}
`
	s := newSite(t)
	s.start("orders broker")
	s.fill("orders", 1)
	r := s.reader("orders", sdk.TakesQueued)
	check(t, r.SaveAttempts(t.Context(), []sdk.LeaseAttempts{{Receipt: r.take("orders0")[0].Receipt, Attempts: "text"}}))
	if files := s.attemptFiles(1); files[0] != s.file(name) || s.read(name) != content {
		data, _ := os.ReadFile(files[0])
		t.Fatalf("%s holds %s", files[0], data)
	}
	newer, err := datadir.MarshalChecked(map[string]any{"format": 2, "attempts": "text"})
	check(t, err)
	for file, want := range map[string]string{
		content: "text", content + content[30:]: "text", "": "", content[:30]: "", strings.Replace(content, "text", "test", 1): "",
		`{"format": 1, "attempts": "text"}`: "", string(newer): "",
	} {
		s.write(name, file)
		s.start("orders broker")
		if got := s.reader("orders", sdk.TakesQueued).take("orders0")[0].Record.Attempts(); got != want {
			t.Errorf("%q gave the attempts %q", file, got)
		}
	}
}

func TestOnlyAFullDiskFailsASaveOfAttempts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker")
	s.fill("orders", 1)
	s.write(datadir.AttemptsFolder, "not a folder")
	s.start("orders broker")
	r := s.reader("orders", sdk.TakesQueued)
	lease := r.take("orders0")[0]
	r.fail(lease, 1)
	if !strings.Contains(s.log(), "attempts were not saved") {
		t.Errorf("the log is %s", s.log())
	}

	check(t, os.Remove(s.file(datadir.AttemptsFolder)))
	r.fail(lease, 2)
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("this system has no device that is always full")
	}
	check(t, os.Symlink("/dev/full", s.attemptFiles(1)[0]+".partial"))
	err := r.SaveAttempts(t.Context(), []sdk.LeaseAttempts{{Receipt: lease.Receipt, Attempts: strings.Repeat("long", 2000)}})
	if !errors.Is(err, sdk.ErrFull) {
		t.Fatalf("got %v, want a full store", err)
	}
	check(t, r.Close())
	wantTries(t, s.reader("orders", sdk.TakesQueued).take("orders0")[0].Record, 2)
}

func TestOldAttemptsArePrunedUnlessTheirMessageIsHeld(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker")
	s.fill("orders", 3)
	r := s.reader("orders", sdk.TakesQueued)
	leases := r.take("orders0", "orders1", "orders2")
	r.fail(leases[0], 1)
	r.fail(leases[1], 1)
	s.write("attempts/cut.partial", "")
	old := time.Now().AddDate(0, 0, -31)
	for _, file := range s.attemptFiles(3) {
		check(t, os.Chtimes(file, old, old))
	}
	r.fail(leases[2], 1)
	check(t, r.Release(t.Context(), []sdk.Receipt{leases[1].Receipt, leases[2].Receipt}))

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	s.Tidy(ended)
	s.attemptFiles(2)
	check(t, r.Close())
	for i, lease := range s.reader("orders", sdk.TakesQueued).take("orders0", "orders1", "orders2") {
		wantTries(t, lease.Record, []int{1, 0, 1}[i])
	}
}

// altered is a source whose leases a test changes, and whose consumers check their leases.
type altered struct {
	sdk.Store
	alter func(*sdk.Lease)
}

type alteredConsumer struct {
	sdk.Consumer
	alter func(*sdk.Lease)
}

var errLeasesLost = errors.New("the leases are lost")

func (a altered) Consume(ctx context.Context, c sdk.ConsumerConfig) (sdk.Consumer, error) {
	consumer, err := a.Store.Consume(ctx, c)
	return alteredConsumer{consumer, a.alter}, err
}

func (c alteredConsumer) CheckLeases(context.Context) error { return errLeasesLost }

func (c alteredConsumer) Receive(ctx context.Context, limit int) ([]sdk.Lease, error) {
	leases, err := c.Consumer.Receive(ctx, limit)
	for i := range leases {
		c.alter(&leases[i])
	}
	return leases, err
}

func TestAnInboundMessagesReturnToItsBrokerIsNotCountedTwice(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("queue broker")
	s.fill("queue", 1)
	plugin := sdk.Description{Name: "broker", Inbound: &sdk.Inbound{DeliveryCount: "count"}}
	// A flow is shown the lease's count plus its failed attempts.
	for _, c := range []struct{ brokers, wantShown, thenFailures int }{{3, 3, 2}, {4, 5, 3}, {5, 6, 3}, {9, 9, 3}} {
		r := s.readFrom(s.Inbound("in", plugin, altered{s.Get("queue").Store, func(l *sdk.Lease) {
			l.Record = &sdk.Record{ID: l.Record.ID, Properties: []sdk.Property{{Name: "count", Value: fmt.Sprint(c.brokers)}}}
		}}), sdk.TakesQueued)
		lease := r.take("queue0")[0]
		want := sdk.Property{Name: "count", Value: fmt.Sprint(c.wantShown - message.AttemptsOf(lease.Record).Tries())}
		if !slices.Contains(lease.Record.Properties, want) {
			t.Errorf("at the broker's delivery %d: got %v, want %v", c.brokers, lease.Record.Properties, want)
		}
		r.fail(lease, c.thenFailures)
		if err := r.Consumer.(sdk.LeaseChecker).CheckLeases(t.Context()); !errors.Is(err, errLeasesLost) {
			t.Errorf("a check of the leases gave %v", err)
		}
		check(t, r.Close())
	}
}

// BenchmarkSaveAttempts has 10,000 messages of a broker fail in turn.
func BenchmarkSaveAttempts(b *testing.B) {
	const failing = 10_000
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	dir, err := datadir.Open(b.TempDir())
	must(err)
	defer dir.Close()
	set, err := store.NewSet(dir, nil, nil, slog.New(slog.DiscardHandler))
	must(err)
	queue, err := memory.Plugin().OpenStore(b.Context(), sdk.StoreConfig{Name: "queue"})
	must(err)
	for i := range failing {
		must(queue.Append(b.Context(), []*sdk.Record{{ID: fmt.Sprint(i)}})[0])
	}
	consumer, err := set.Inbound("in", sdk.Description{Inbound: &sdk.Inbound{}}, queue).Consume(b.Context(), sdk.ConsumerConfig{})
	must(err)
	leases, err := consumer.Receive(b.Context(), failing)
	must(err)
	attempts := afterFailures(21)
	for i := 0; b.Loop(); i++ {
		must(consumer.(sdk.DeferringConsumer).SaveAttempts(b.Context(), []sdk.LeaseAttempts{{Receipt: leases[i%len(leases)].Receipt, Attempts: attempts}}))
	}
}
