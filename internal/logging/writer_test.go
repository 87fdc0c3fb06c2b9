package logging

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

func TestAStalledReaderHoldsUpNobodyAndIsToldWhatItMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		var w *Writer
		w = NewWriter(pipe, func(lost int64) { fmt.Fprintf(w, "lost %d\n", lost) })
		const lines = 100
		for i := range lines {
			fmt.Fprintf(w, "%d %s\n", i, strings.Repeat("x", maxWaiting/10))
		}
		var out text
		go func() { _, _ = io.Copy(&out, reader) }()
		synctest.Wait()
		w.Close()
		pipe.Close()

		got := strings.Split(strings.TrimSpace(out.String()), "\n")
		kept := len(got) - 1
		if kept < 10 || int64(kept)+w.Lost() != lines || got[kept] != fmt.Sprint("lost ", lines-kept) {
			t.Fatalf("got %d lines and then %.20q, with %d lost", kept, got[kept], w.Lost())
		}
		if !strings.HasPrefix(got[0], "0 ") || !strings.HasPrefix(got[9], "9 ") {
			t.Error("the oldest lines were not the ones kept")
		}
	})
}

func TestCloseDoesNotWaitForAReaderThatTakesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		w := NewWriter(pipe, func(int64) { t.Error("the reader never came back") })
		fmt.Fprintln(w, "one")
		fmt.Fprintln(w, "two")
		w.Close()
		reader.Close()
		synctest.Wait()
		if w.Lost() != 2 {
			t.Errorf("%d lines count as lost", w.Lost())
		}
	})
}
