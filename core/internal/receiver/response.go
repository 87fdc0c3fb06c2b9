package receiver

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"
)

// response is the [http.ResponseWriter] of a connection's requests, each in turn.
type response struct {
	*connection
	header  http.Header
	request *http.Request
	body    requestBody
	status  int
	// held is the body of an answer whose length is not known, and whose head is thus not written.
	held []byte
	// owed is how many bytes the written head still promises.
	owed                        int64
	headWritten, timed, closing bool
}

// exchange serves one request, and reports whether the connection can take another.
func (w *response) exchange() bool {
	r, refusal := w.readRequest()
	if r == nil && refusal == 0 {
		return false
	}
	clear(w.header)
	defer func() { *w = response{connection: w.connection, header: w.header} }() // An idle connection holds no message.
	if w.request = r; r == nil {
		w.request, w.closing = &http.Request{ProtoMinor: 1}, true
		http.Error(w, strconv.Itoa(refusal)+" "+http.StatusText(refusal), refusal)
	} else {
		w.body = requestBody{connection: w.connection, body: r.Body, ended: r.ContentLength == 0}
		w.body.withheld = !w.body.ended && r.ProtoMinor > 0 && expectsContinue(r)
		// "OPTIONS *" asks about the server, as health checks do.
		if r.Body = &w.body; r.RequestURI != "*" || r.Method != http.MethodOptions {
			w.serve(r)
		}
	}
	if w.status = cmp.Or(w.status, http.StatusOK); !w.headWritten {
		if len(w.held) > 0 || w.request.Method != http.MethodHead {
			w.header["Content-Length"] = []string{strconv.Itoa(len(w.held))}
		}
		w.writeHead(int64(len(w.held)))
		_, _ = w.Write(w.held)
	}
	return w.out.Flush() == nil && w.owed == 0 && !w.closing
}

func (w *response) serve(r *http.Request) {
	if w.body.ended {
		w.watchForHangUp()
	}
	defer w.stopWatching()
	w.server.Handler.ServeHTTP(w, r)
}

func (w *response) Header() http.Header { return w.header }

func (w *response) WriteHeader(status int) {
	if w.status != 0 {
		return
	}
	w.status = status
	if text := w.header["Content-Length"]; len(text) == 1 {
		if length, err := strconv.ParseUint(text[0], 10, 63); err == nil {
			w.writeHead(int64(length))
		}
	}
}

func (w *response) Write(b []byte) (int, error) {
	switch w.WriteHeader(http.StatusOK); {
	case !w.headWritten:
		w.held = append(w.held, b...)
		return len(b), nil
	case !w.hasBody():
		return len(b), nil
	case int64(len(b)) > w.owed:
		w.closing = true
		return 0, http.ErrContentLength
	}
	w.owed -= int64(len(b))
	return w.out.Write(b)
}

func (w *response) hasBody() bool {
	return w.request.Method != http.MethodHead && w.status != http.StatusNoContent && w.status != http.StatusNotModified
}

// ownHeaders are about the connection, and are not the handler's to write.
var ownHeaders = map[string]bool{"Connection": true, "Transfer-Encoding": true}

func (w *response) writeHead(length int64) {
	r, out := w.request, w.out
	w.headWritten = true
	w.closing = w.closing || r.Close || w.server.stopping.Load() ||
		httpguts.HeaderValuesContainsToken(w.header["Connection"], "close") || !w.body.skip(r.ContentLength)
	w.body.withheld = false
	switch {
	case w.hasBody():
		w.owed = length
	case w.status == http.StatusNotModified:
		delete(w.header, "Content-Type")
		fallthrough
	case w.status == http.StatusNoContent:
		delete(w.header, "Content-Length")
	}
	if !w.timed {
		w.allowWrite()
	}

	// An error stays in the writer, for the flush to find.
	head := strconv.AppendInt(append(out.AvailableBuffer(), "HTTP/1."...), int64(min(r.ProtoMinor, 1)), 10)
	head = strconv.AppendInt(append(head, ' '), int64(w.status), 10)
	head = append(append(head, ' '), cmp.Or(http.StatusText(w.status), "Status")...)
	if _, dated := w.header["Date"]; !dated {
		head = append(append(head, "\r\nDate: "...), httpDate()...)
	}
	if w.closing {
		head = append(head, "\r\nConnection: close"...)
	} else if r.ProtoMinor == 0 {
		head = append(head, "\r\nConnection: keep-alive"...)
	}
	_, _ = out.Write(append(head, "\r\n"...))
	_ = w.header.WriteSubset(out, ownHeaders)
	_, _ = out.WriteString("\r\n")
}

func (c *connection) allowWrite() {
	_ = c.socket.SetWriteDeadline(time.Now().Add(c.server.Limits.Body)) // fails only on a closed connection
}

// FlushError sends an answer whose length is known. It and the next two serve [http.ResponseController].
func (w *response) FlushError() error {
	if w.WriteHeader(http.StatusOK); !w.headWritten && !w.hasBody() {
		w.writeHead(0)
	}
	return w.out.Flush()
}

func (w *response) SetReadDeadline(deadline time.Time) error {
	w.watch.mu.Lock()
	defer w.watch.mu.Unlock()
	// Once the caller is watched, the request has been read, and the deadline is the watcher's.
	if w.watch.reading == nil {
		w.deadline = deadline
	}
	return nil
}

func (w *response) SetWriteDeadline(deadline time.Time) error {
	w.timed = true
	return w.socket.SetWriteDeadline(deadline)
}
