package sender

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
)

// replyBody gives the connection back once it has been read to its end.
type replyBody struct {
	connection *connection // nil once finished
	body       io.Reader
	ctx        context.Context
	unwatch    func() bool
	reusable   bool
	// err is what a Read returns once finished.
	err error
}

func (b *replyBody) Read(p []byte) (int, error) {
	if b.connection == nil {
		return 0, cmp.Or(b.err, http.ErrBodyReadAfterClose)
	}
	n, err := b.body.Read(p)
	if err != nil {
		whole := errors.Is(err, io.EOF)
		if b.finish(whole); !whole {
			err = cmp.Or(b.ctx.Err(), err)
		}
		b.err = err
	}
	return n, err
}

func (b *replyBody) Close() error {
	if b.connection != nil {
		b.finish(false)
	}
	return nil
}

func (b *replyBody) finish(whole bool) {
	c := b.connection
	b.connection = nil
	if b.unwatch() && whole && b.reusable && c.in.Buffered() == 0 {
		c.pool.put(c)
	} else {
		c.close()
	}
}

// ahead is a reply whose start is being read into memory.
type ahead struct {
	done  chan struct{}
	start bytes.Buffer
	// err is nil if there may be more in rest.
	err  error
	rest io.Reader
}

// readAhead keeps a backend that replies as it reads from blocking, and so from reading no further.
func readAhead(body io.Reader, limit int64) io.Reader {
	a := &ahead{done: make(chan struct{}), rest: body}
	go func() {
		_, a.err = io.CopyN(&a.start, body, limit)
		close(a.done)
	}()
	return a
}

func (a *ahead) Read(p []byte) (int, error) {
	switch <-a.done; {
	case a.start.Len() > 0:
		return a.start.Read(p)
	case a.err != nil:
		return 0, a.err
	}
	return a.rest.Read(p)
}
