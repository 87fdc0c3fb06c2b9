package host

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/need"
)

// impatientStore opens a shelf that counts as hung after some ticks.
func impatientStore(t *testing.T, d sdk.Description, ticks int) (*Plugin, store, *transcript) {
	p, log := bundledPlugin(t, d)
	p.supervisor.hangTicks = ticks
	return p, open(t, p, sdk.StoreConfig{}), log
}

// giveUpOn writes a record for which the caller soon stops waiting.
func giveUpOn(t *testing.T, s store, id string) {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	wantIs(t, put(ctx, s, id), context.DeadlineExceeded)
}

func TestStoreWhoseWriteDeadlocksIsRestarted(t *testing.T) {
	t.Parallel()
	p, s, log := impatientStore(t, shelfPlugin.Description, 2)
	giveUpOn(t, s, "deadlock")
	log.await(t, "killed because a write has not returned 2s after it was cancelled")
	eventually(t, "the store is back", func() bool { return p.Restarts() == 1 && put(t.Context(), s, "a") == nil })
}

func TestStoreWhoseAckDeadlocksIsRestarted(t *testing.T) {
	need.Slow(t, "waits for a hang in real time")
	t.Parallel()
	p, s, log := impatientStore(t, shelfPlugin.Description, 1)
	must(t, put(t.Context(), s, "a"))
	c := consume(t, s, "deadlock")
	receipts := take(t, c, "a")
	wantIs(t, inBackground(t, func() error { return c.Ack(t.Context(), receipts) })(), sdk.ErrUnavailable)
	log.await(t, "killed because an acknowledgement has not returned")
	eventually(t, "the plugin is back", func() bool { return p.Restarts() == 1 })
}

func TestStoreThatHangsAndIsNotDurableIsLeftRunning(t *testing.T) {
	need.Slow(t, "waits for a hang in real time")
	t.Parallel()
	description := shelfPlugin.Description
	description.Capabilities = nil
	p, s, log := impatientStore(t, description, 2)
	giveUpOn(t, s, "deadlock")
	log.await(t, "store hangs, and is not restarted")
	l, err := s.get(t.Context(), 0)
	must(t, err)
	if p.Restarts() != 0 || l.process.life.Err() != nil {
		t.Error("its process was ended")
	}
	// A deadlocked store would hold up Close.
	l.process.child.end(nil)
}

func TestStoreThatIsSlowOrWaitsForItsBrokerIsLeftRunning(t *testing.T) {
	need.Slow(t, "outlasts a hang in real time")
	t.Parallel()
	p, s, log := impatientStore(t, shelfPlugin.Description, 3)
	must(t, put(t.Context(), s, "a"))
	c := consume(t, s, "block")
	receipts := take(t, c, "a")
	ack := inBackground(t, func() error { return c.Ack(t.Context(), receipts) })
	// Throughout, some write is overdue, for longer in all than a hang may last.
	for range 8 {
		giveUpOn(t, s, "slow")
		giveUpOn(t, s, "block")
		time.Sleep(200 * time.Millisecond)
	}
	wantText(t, ack(), "context canceled")
	l, err := s.get(t.Context(), 0)
	must(t, err)
	eventually(t, "no call is overdue", func() bool { return l.writes.overdue.Load()+l.acks.overdue.Load() == 0 })
	if p.Restarts() != 0 || strings.Contains(log.String(), "hangs") {
		t.Error("it was taken for hung")
	}
}

func TestCallThatAPluginLacksIsUnsupportedAndCostsNoLease(t *testing.T) {
	s, _ := openShelfStore(t, nil)
	must(t, put(t.Context(), s, "a"))
	c := consume(t, s, "").(*consumer)
	receipts := take(t, c, "a")
	wantIs(t, checkingConsumer{c}.CheckLeases(t.Context()), errors.ErrUnsupported)
	must(t, c.Ack(t.Context(), receipts))

	// The shelf has no folder to check, so its sdk answers as one does that has never heard of the call.
	err := c.store.fail(t.Context(), unimplemented(t, c.store))
	if !errors.Is(err, errors.ErrUnsupported) || errors.Is(err, sdk.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func unimplemented(t *testing.T, l *link) error {
	stream, err := l.process.rpc.Export(t.Context(), &protocol.DataRequest{})
	must(t, err)
	_, err = stream.Recv()
	return err
}
