package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/esb/esb/plugins/protocol"
)

// link is a store or a processor in one life of a plugin. It lasts as long as its stream.
type link struct {
	plugin  string
	process *process
	handle  uint64
	life    context.Context
	end     context.CancelCauseFunc

	supervisor *supervisor
	logger     *slog.Logger
	// writes and acks tell whether a store hangs.
	writes, acks progress
}

func (s *supervisor) newLink(p *process, logger *slog.Logger) *link {
	l := &link{plugin: s.Name, process: p, handle: s.handles.Add(1), supervisor: s, logger: logger}
	l.life, l.end = context.WithCancelCause(p.life)
	return l
}

func (l *link) base() *link { return l }

// fail explains the error of a gRPC call that was made with ctx.
func (l *link) fail(ctx context.Context, err error) error {
	if ended := ended(ctx); ended != nil {
		return ended
	}
	if status.Code(err) == codes.Unimplemented {
		return fmt.Errorf("plugin %s does not have that call (%w); build it with a later sdk", l.plugin, errors.ErrUnsupported)
	}
	return cut(l.plugin, lost(err))
}

// ended is ctx.Err, allowing that gRPC can see a deadline pass before the context's timer fires.
func ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
	return ctx.Err()
}

// handshake sends the request that opens a stream, and reads the answer.
func handshake[Req any, Resp interface{ GetError() *protocol.Error }](l *link, send func(Req) error, recv func() (Resp, error), req Req) (Resp, error) {
	// Recv has the cause of a failed send.
	_ = send(req)
	resp, err := recv()
	if err != nil {
		return resp, l.fail(context.Background(), err)
	}
	return resp, errorOf(resp.GetError())
}

type linker interface {
	base() *link
	// close ends the link in good order.
	close() error
}

// kept is a link that is made again whenever it breaks.
type kept[T linker] struct {
	presence[T]
	supervisor *supervisor
	logger     *slog.Logger
	// open makes the link's stream with the link's life as its context.
	open  func(*link) (T, error)
	close func() error
}

// keep makes the first link, within ctx, and returns its error as it is.
func keep[T linker](ctx context.Context, s *supervisor, logger *slog.Logger, open func(*link) (T, error)) (*kept[T], T, error) {
	var first T
	p, err := s.need(ctx)
	if err != nil {
		return nil, first, err
	}
	k := &kept[T]{presence: presence[T]{plugin: s.Name}, supervisor: s, logger: logger, open: open}
	if first, err = k.connect(ctx, p); err != nil {
		return nil, first, err
	}
	k.arrive(first.base().life, first)

	wanted, giveUp := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- k.maintain(wanted, first) }()
	k.close = sync.OnceValue(func() error {
		defer s.delist(&k.close)
		giveUp()
		return <-result
	})
	if !s.enlist(&k.close) {
		_ = k.close()
		return nil, first, away(s.Name, errClosed)
	}
	return k, first, nil
}

func (k *kept[T]) connect(ctx context.Context, p *process) (T, error) {
	l := k.supervisor.newLink(p, k.logger)
	stop := context.AfterFunc(ctx, func() { l.end(context.Cause(ctx)) })
	opened, err := k.open(l)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		l.end(err)
	}
	return opened, err
}

// maintain reopens the link until it is no longer wanted, and then closes it.
func (k *kept[T]) maintain(wanted context.Context, current T) error {
	defer k.finish()
	for {
		l := current.base()
		select {
		case <-l.life.Done():
		case <-wanted.Done():
			k.finish()
			return current.close()
		}
		k.leave(context.Cause(l.life))

		p := l.process
		for pause := firstPause; ; pause = min(2*pause, longPause) {
			// The supervisor does the pausing between processes.
			select {
			case <-time.After(pause):
			case <-p.life.Done():
			case <-wanted.Done():
			}
			var err error
			if p, err = k.supervisor.process.get(wanted, math.MaxInt64); err != nil {
				return nil
			}
			if current, err = k.connect(wanted, p); err == nil {
				break
			}
			if wanted.Err() == nil {
				k.leave(err)
				k.logger.Error("not restored after the plugin's restart; trying again", "error", err)
			}
		}
		k.arrive(current.base().life, current)
	}
}
