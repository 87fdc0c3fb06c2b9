package budget

import (
	"context"
	"errors"
	"io"
)

// ErrLongBody says that a reader has more bytes than its limit.
var ErrLongBody = errors.New("the body is longer than its limit")

const (
	// A buffer starts at one of these sizes and doubles when it is full. So a body is charged at
	// most twice the bytes that have come, whatever length was announced.
	firstIfAnnounced = 16 << 10
	firstIfUnknown   = 4 << 10
	// requestOverhead stands for the headers and the goroutine, which an empty body has too.
	requestOverhead = 8 << 10
)

// ReadRequest reads a caller's body of the given length, or -1 if that is not known, up to
// [Account.MaxBody]. A large one may first wait a little for its turn. The claim must be new.
func (c *Claim) ReadRequest(ctx context.Context, r io.Reader, length int64) ([]byte, error) {
	a := c.account
	if err := c.take(requestOverhead, arriving); err != nil {
		return nil, err
	}
	if isSmall(length) {
		return read(r, length, a.maxBody, func(bytes int64) error { return c.take(bytes, arriving) })
	}
	t := c.newTurn(r, length, &a.requests)
	defer t.end()
	t.await = func() error { return t.awaitAsRequest(ctx) }
	return read(t, length, a.maxBody, func(bytes int64) error { return t.take(bytes, arriving) })
}

// ReadReply reads a backend's body as [Claim.ReadRequest] does, and returns what it has read even
// after an error. The backend has done its work, so a reply may use memory that nothing else can.
func (c *Claim) ReadReply(ctx context.Context, r io.Reader, length int64) ([]byte, error) {
	a := c.account
	if isSmall(length) {
		return read(r, length, a.maxBody, func(bytes int64) error { return c.take(bytes, finishing) })
	}
	t := c.newTurn(r, length, &a.replies)
	defer t.end()
	t.await = func() error {
		t.awaitAsReply(ctx)
		return nil
	}
	return read(t, length, a.maxBody, func(bytes int64) error { return t.take(bytes, finishing) })
}

func isSmall(length int64) bool { return length >= 0 && length <= smallClaim-requestOverhead }

// ReadAll reads at most limit bytes that esb makes itself, as by unpacking a body.
func (c *Claim) ReadAll(r io.Reader, limit int64) ([]byte, error) {
	return read(r, -1, limit, c.Take)
}

// read calls take with the bytes that it is about to add to its buffer.
func read(r io.Reader, length, limit int64, take func(bytes int64) error) ([]byte, error) {
	if length > limit {
		return nil, ErrLongBody
	}
	// One byte beyond the limit shows that a body of unknown length is too long.
	most, first := limit+1, int64(firstIfUnknown)
	if length >= 0 {
		most, first = length, firstIfAnnounced
	}
	body := []byte{}
	for int64(len(body)) < most {
		if len(body) == cap(body) {
			size := max(2*int64(len(body)), first)
			if size >= most-1 {
				size = most
			}
			if err := take(size - int64(len(body))); err != nil {
				return body, err
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := r.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case err == nil, int64(len(body)) == most:
		case err != io.EOF:
			return body, err
		case length >= 0:
			return body, io.ErrUnexpectedEOF
		default:
			return body, nil
		}
	}
	if length < 0 {
		return body[:limit], ErrLongBody
	}
	return body, nil
}
