package backup

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/datadir"
)

// A command reaches a running server over a Unix socket of its own, and not through the admin API:
// an archive holds the credentials that the API masks, so the admin token must not be enough.
//
// The command sends the contact's key and one byte, askCheck or askBackup. The server answers with
// the contact's proof, and then with a gob stream of [reply].
const (
	askCheck  = 'c'
	askBackup = 'b'

	greetingTimeout = 10 * time.Second
	// stallTimeout is how long a command may read nothing. An export keeps its store from freeing space.
	stallTimeout = time.Minute
	acceptPause  = 100 * time.Millisecond
)

// contact is what a server leaves in its data directory. It is new at each start.
type contact struct {
	Socket string `json:"socket"`
	// Key shows the server that a command can read the directory. Proof shows the command that it has
	// reached that server, and not a process that took the socket's name after its death.
	Key   string `json:"key"`
	Proof string `json:"proof"`
}

// reply has one of its parts. The last has a Report or an Error.
type reply struct {
	Data        []byte
	Done, Total int64
	Report      *Report
	Error       string
}

// Enter gives the running configuration's directory and plugins, which stay until leave is called.
type Enter func() (source Source, leave func())

// Service answers the commands that check or back up a running server.
type Service struct {
	contact contact
	enter   Enter
	logger  *slog.Logger
	// turn lets one command be served at a time, which bounds the memory and the load.
	turn    chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Serve starts a service, and says in the data directory how to reach it.
func Serve(dir *datadir.Dir, enter Enter, logger *slog.Logger) (*Service, error) {
	c := contact{Socket: socketName(), Key: rand.Text(), Proof: rand.Text()}
	listener, err := net.Listen("unix", c.Socket)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(c)
	if err == nil {
		err = dir.SetContact(text)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return serve(listener, c, enter, logger), nil
}

// socketName is abstract on Linux: it leaves no file after a kill, and is reached from outside a private /tmp.
func socketName() string {
	name := "esb-data-" + rand.Text()
	if runtime.GOOS == "linux" {
		return "@" + name
	}
	return filepath.Join(os.TempDir(), name)
}

func serve(listener net.Listener, c contact, enter Enter, logger *slog.Logger) *Service {
	ctx, cancel := context.WithCancel(context.Background())
	s := &Service{contact: c, enter: enter, logger: logger, turn: make(chan struct{}, 1)}
	s.stop = func() {
		cancel()
		_ = listener.Close() // It holds nothing.
	}
	s.running.Go(func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err == nil {
				s.running.Go(func() { s.answer(ctx, conn) })
				continue
			}
			// The process may be out of file descriptors for a while.
			select {
			case <-time.After(acceptPause):
			case <-ctx.Done():
			}
		}
	})
	return s
}

// Close ends the work in progress, and waits for it.
func (s *Service) Close() {
	s.stop()
	s.running.Wait()
}

func (s *Service) answer(ctx context.Context, conn net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	ask, admitted := s.greet(conn)
	if !admitted {
		return
	}
	// A command sends nothing more, so this read ends when it goes away.
	s.running.Go(func() {
		_, _ = conn.Read(make([]byte, 1))
		cancel()
	})
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return
	}

	out := &replyStream{conn: conn, encoder: gob.NewEncoder(conn), cancel: cancel}
	report, err := s.work(ctx, ask, out)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the command read nothing for %v", stallTimeout)
	} else if err != nil && ctx.Err() != nil {
		err = errors.New("the command went away, or the server is stopping")
	}
	if err != nil {
		s.logger.Warn("a check or backup of the data directory did not finish", "error", err)
		_ = out.send(reply{Error: err.Error()}) // The command may be gone.
		return
	}
	switch {
	case len(report.Damage) > 0:
		s.logger.Error("the data directory is damaged", "file", report.Damage[0].File, "problem", report.Damage[0].Problem)
	case ask == askBackup:
		s.logger.Info("the data directory was read for a backup")
	}
	_ = out.send(reply{Report: &report}) // Without it, the command keeps no archive.
}

func (s *Service) greet(conn net.Conn) (ask byte, admitted bool) {
	greeting := make([]byte, len(s.contact.Key)+1)
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout))
	if _, err := io.ReadFull(conn, greeting); err != nil {
		return 0, false
	}
	key, ask := greeting[:len(greeting)-1], greeting[len(greeting)-1]
	if subtle.ConstantTimeCompare(key, []byte(s.contact.Key)) != 1 {
		return 0, false
	}
	_, err := io.WriteString(conn, s.contact.Proof)
	_ = conn.SetDeadline(time.Time{})
	return ask, err == nil
}

func (s *Service) work(ctx context.Context, ask byte, out *replyStream) (Report, error) {
	source, leave := s.enter()
	defer leave()
	source.Progress = out.progress
	switch ask {
	case askCheck:
		return source.archive(ctx, nil)
	case askBackup:
		return source.archive(ctx, out)
	}
	return Report{}, errors.New("it does not know this command; use the esb that it runs")
}

// replyStream ends the work at the first reply that cannot be sent.
type replyStream struct {
	mu      sync.Mutex
	conn    net.Conn
	encoder *gob.Encoder
	cancel  context.CancelFunc
}

func (r *replyStream) send(one reply) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.conn.SetWriteDeadline(time.Now().Add(stallTimeout))
	err := r.encoder.Encode(one)
	if err != nil {
		r.cancel()
	}
	return err
}

func (r *replyStream) progress(done, total int64) {
	_ = r.send(reply{Done: done, Total: total})
}

func (r *replyStream) Write(p []byte) (int, error) {
	if err := r.send(reply{Data: p}); err != nil {
		return 0, err
	}
	return len(p), nil
}
