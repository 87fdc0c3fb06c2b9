package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http/httputil"
	"slices"
	"strconv"
)

// wire reads HTTP/1.1 requests or responses without allocating. With net/http, the load generator
// and the backend would take as much processor time as the program between them.
type wire struct {
	r *bufio.Reader
	// first is the request or status line. It and body are valid until the next read.
	first, body []byte
}

func newWire(r io.Reader) *wire { return &wire{r: bufio.NewReader(r)} }

func (w *wire) read() error {
	line, err := w.r.ReadSlice('\n')
	if err != nil {
		return err
	}
	w.first = append(w.first[:0], bytes.TrimSpace(line)...)
	length, chunked, err := w.headers()
	if err != nil {
		return err
	}
	if chunked {
		if w.body, err = io.ReadAll(io.LimitReader(httputil.NewChunkedReader(w.r), maxSize+1)); err == nil {
			_, _, err = w.headers()
		}
		return err
	}
	w.body = slices.Grow(w.body[:0], length)[:length]
	_, err = io.ReadFull(w.r, w.body)
	return err
}

func (w *wire) headers() (length int, chunked bool, err error) {
	for {
		line, err := w.r.ReadSlice('\n')
		if err != nil {
			return 0, false, err
		}
		name, value, found := bytes.Cut(line, []byte(":"))
		switch {
		case !found:
			return length, chunked, nil
		case bytes.EqualFold(name, []byte("Transfer-Encoding")):
			chunked = true
		case bytes.EqualFold(name, []byte("Content-Length")):
			if length, err = strconv.Atoi(string(bytes.TrimSpace(value))); err != nil || length < 0 || length > maxSize {
				return 0, false, fmt.Errorf("bad header %q", line)
			}
		}
	}
}
