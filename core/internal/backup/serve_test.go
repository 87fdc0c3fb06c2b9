package backup

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/plugins/host"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// plainJob has a data directory with the folder of a plugin that is not installed.
func plainJob(t *testing.T) Job {
	dir, err := datadir.Open(t.TempDir())
	check(t, err)
	check(t, dir.Close())
	check(t, datadir.WriteFile(dir.Path(), datadir.StoresFile, []byte(`{"format": 1, "stores": [{"name": "a", "class": "files"}, {"name": "b", "class": "broker"}, {"name": "c", "class": "gone"}]}`)))
	check(t, datadir.WriteFile(dir.Path(), "stores/files/queue/1", []byte("message")))
	check(t, os.Mkdir(dir.File("stores/files/empty"), 0o700))
	check(t, os.Mkdir(dir.File("stores/broker"), 0o700))
	return Job{Dir: dir.Path(), Plugins: host.Scan(host.Options{Dir: filepath.Join(t.TempDir(), "plugins")})}
}

// pipes is a listener whose connections stay in this process, so that they obey virtual time.
type pipes struct {
	net.Listener
	incoming chan net.Conn
}

func (p pipes) Accept() (net.Conn, error) {
	conn, open := <-p.incoming
	if !open {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (p pipes) Close() error {
	close(p.incoming)
	return nil
}

// served is a service, and a count of the commands that are using its server.
type served struct {
	job      Job
	contact  contact
	listener pipes
	users    atomic.Int64
}

func (*served) HoldDeliveries(context.Context) error { return nil }
func (*served) Release()                             {}

func newServed(t *testing.T) *served {
	s := &served{job: plainJob(t), contact: contact{Key: "key", Proof: "proof"}, listener: pipes{incoming: make(chan net.Conn)}}
	service := serve(s.listener, s.contact, func() (Source, func()) {
		s.users.Add(1)
		return Source{Job: s.job, Server: s}, func() { s.users.Add(-1) }
	}, slog.New(slog.DiscardHandler))
	t.Cleanup(service.Close)
	return s
}

func (s *served) dial() net.Conn {
	near, far := net.Pipe()
	s.listener.incoming <- far
	return near
}

func (s *served) wantUsers(t *testing.T, want int64) {
	t.Helper()
	synctest.Wait()
	if got := s.users.Load(); got != want {
		t.Fatalf("%d commands are using the server, want %d", got, want)
	}
}

func TestACommandThatStallsOrLeavesHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServed(t)
		leaving := s.dial()
		check(t, introduce(leaving, s.contact, true))
		s.wantUsers(t, 1)
		check(t, leaving.Close())
		s.wantUsers(t, 0)

		check(t, introduce(s.dial(), s.contact, true))
		s.wantUsers(t, 1)
		began := time.Now()
		report, err := s.job.ask(s.dial(), s.contact, io.Discard)
		check(t, err)
		if waited := time.Since(began); waited != stallTimeout {
			t.Errorf("the next command waited %v", waited)
		}
		if !strings.Contains(strings.Join(report.Notes, "\n"), "the copy of stores/files is not consistent") {
			t.Errorf("the notes are %q", report.Notes)
		}
		s.wantUsers(t, 0)
	})
}

func TestBothSidesMustKnowTheContact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServed(t)
		for _, wrong := range []contact{{Key: "kez", Proof: "proof"}, {Key: "key", Proof: "prooe"}} {
			var got bytes.Buffer
			if _, err := s.job.ask(s.dial(), wrong, &got); err == nil || got.Len() > 0 {
				t.Errorf("%+v got %d bytes, %v", wrong, got.Len(), err)
			}
		}
		got, err := io.ReadAll(s.dial())
		if len(got) > 0 || err != nil {
			t.Errorf("a connection that says nothing got %q, %v", got, err)
		}
	})
}
