package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

// backend takes messages, unless it is in trouble. A request that meets trouble has not arrived.
type backend struct {
	ledger  *ledger
	trouble atomic.Pointer[http.HandlerFunc]
}

// arrival is a message in a request.
type arrival struct {
	body []byte
	id   string
	// header is the client's numberHeader. A message in a batch has no headers of its own.
	header  string
	inBatch bool
}

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if trouble := b.trouble.Load(); trouble != nil {
		(*trouble)(w, r)
		return
	}
	w.WriteHeader(b.ledger.arrive(arrivalsIn(r.Header, body)...))
}

// arrivalsIn takes a batch that is not well formed for one message, which the ledger will not know.
func arrivalsIn(header http.Header, body []byte) []arrival {
	list := header.Get("ESB-Message-Ids")
	ids := strings.Split(list, ",")
	var elements []json.RawMessage
	if list == "" || json.Unmarshal(body, &elements) != nil || len(elements) != len(ids) {
		return []arrival{{body: body, id: header.Get("ESB-Message-Id"), header: header.Get(numberHeader)}}
	}
	arrivals := make([]arrival, len(elements))
	for i, element := range elements {
		arrivals[i] = arrival{body: unwrap(element), id: strings.TrimSpace(ids[i]), inBatch: true}
	}
	return arrivals
}

type wrapped struct {
	Bytes []byte `json:"bytes"`
}

// wrap makes JSON of a body, so that it can join a batch.
func wrap(body []byte) []byte {
	text, _ := json.Marshal(wrapped{body}) // Any bytes can be encoded.
	return text
}

// unwrap undoes [wrap], and returns anything else as it is.
func unwrap(text []byte) []byte {
	var w wrapped
	if json.Unmarshal(text, &w) != nil || !bytes.Equal(wrap(w.Bytes), text) {
		return text
	}
	return w.Bytes
}
