package rawhead

import (
	"slices"
	"testing"
)

func TestAHeadIsFoundHoweverItsBytesAreDivided(t *testing.T) {
	const body = "a body\r\n\r\nX: no header\r\n\r\n"
	for _, text := range []string{
		"HTTP/1.1 202 Accepted\r\nconnection: close, X\r\n\r\n",
		"HTTP/1.1 202\nConnection: close,\n X\n\n",
		"\r\nHTTP/1.1 202 Accepted\r\nConnection: close, X\r\n\r\n",
	} {
		var head Head
		for size := 1; size <= len(text+body); size++ {
			head.Reset()
			var rest []byte
			for piece := range slices.Chunk([]byte(text+body), size) {
				rest = append(rest, head.Add(piece)...)
			}
			header := head.Header()
			if string(rest) != body || head.Status() != 202 || len(header) != 1 || header.Get("Connection") != "close, X" {
				t.Fatalf("%q in pieces of %d: status %d, header %v, rest %q", text, size, head.Status(), header, rest)
			}
		}
	}
}

func TestAnUnfinishedHeadTellsNothing(t *testing.T) {
	var head Head
	head.Add([]byte("HTTP/1.1 200 OK\r\nA: b\r\n"))
	if head.Complete() || head.Status() != 0 || head.Header() != nil {
		t.Errorf("got %+v", head)
	}
}
