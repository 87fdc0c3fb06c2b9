package e2e

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/esb/esb/test/need"
)

// cutWriter drops the connection in place of the last line of a stream of progress.
type cutWriter struct{ http.ResponseWriter }

func (w cutWriter) Write(line []byte) (int, error) {
	if strings.Contains(string(line), `"finished":true`) {
		panic(http.ErrAbortHandler)
	}
	return w.ResponseWriter.Write(line)
}

// sendTwice does to all but a dry run what a browser does when a connection is cut before any answer.
func (r *relay) sendTwice(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	send := func(to http.ResponseWriter) {
		again := request.Clone(request.Context())
		again.Body = io.NopCloser(bytes.NewReader(body))
		r.pass(to, again)
	}
	if !bytes.Contains(body, []byte("dryRun")) {
		send(httptest.NewRecorder())
	}
	send(w)
}

func TestConsoleTakesWhatItCountedAndSaysHowFarItCame(t *testing.T) {
	need.Slow(t, "runs a browser")
	// A move to a full store waits for room for as long as a processor is at work on that.
	stuck := downBackend(t)
	full := func(name string) string {
		return heldStore(name, "max.messages=2") + endpoint(name+"-api", stuck.URL()) +
			processor(name+"-sender", "forwarding", name, "target.endpoint="+name+"-api", unlimited, "client.retry.interval=600000")
	}
	b := startBus(t, heldStore("busy"), heldStore("invoices"), heldStore("spare"), heldStore("cut"),
		heldStore("stopped"), full("narrow"), heldStore("escaped"), full("tight"), full("small"))
	p, network := b.openRelayedConsole()
	moveAll := func(from, to, question string) {
		p.t.Helper()
		p.open("/stores/" + from)
		p.click("Move all…")
		p.chooseTarget(to)
		p.click("Continue")
		p.seeIn("dialog", question)
	}

	p.run(b, "a removal takes none that came after the question", func(*testing.T) {
		b.fill("busy", "1", "2", "3")
		p.open("/stores/busy")
		p.click("Remove all…")
		p.see("Remove 3 messages?")
		b.fill("busy", "4", "5")
		p.click("Remove for good")
		p.see("Removed 3 messages.")
		b.awaitStored("busy", "4", "5")
	})

	p.run(b, "a question about one match names it, and one that has gone is told", func(*testing.T) {
		b.fill("busy", `"wanted"`, `"also wanted"`)
		ids := b.ids("busy")
		p.open("/stores/busy?text=also")
		p.click("Remove matching…")
		p.seeIn("dialog", "Remove 1 message?", ids[3], "The body or ID has “also”")
		p.open("/stores/busy?text=wanted")
		p.click("Remove matching…")
		p.see("Remove 2 messages?")
		b.ask("store", "rm", "busy", ids[2], "--yes")
		p.click("Remove for good")
		p.seeIn("dialog", "Removed 1 of 2 messages", "1 had already left busy.")
		p.click("Close")
		b.awaitStored("busy", "4", "5")
	})

	p.run(b, "a move has no target until one is chosen", func(*testing.T) {
		b.fill("invoices", "1", "2", "3")
		p.open("/stores/invoices")
		p.click("Select this page")
		p.click("Move 3 selected…")
		p.click("Move")
		p.holds(`document.querySelector('dialog[open] select').validity.valueMissing`)
		b.awaitStored("invoices", "1", "2", "3")
		p.chooseTarget("invoices.failed")
		p.click("Move")
		p.see("Moved 3 messages to invoices.failed.")
	})

	p.run(b, "a double click replays once, and stops nothing", func(*testing.T) {
		p.open("/stores/invoices.failed")
		p.click("Replay all…")
		p.see("Replay 3 messages?")
		release := network.hold("/stores/invoices.failed/replay")
		p.doubleClick("Replay", func() { p.see("Replaying 3 messages") })
		release()
		p.see("Replayed 3 messages.")
		b.awaitStored("invoices", "1", "2", "3")
	})

	for _, c := range []struct {
		way, from, to string
		stop          func()
	}{
		{"Stop", "stopped", "narrow", func() { p.click("Stop") }},
		{"Escape", "escaped", "tight", func() { p.press(kb.Escape) }},
	} {
		p.run(b, c.way+" is followed by the real count", func(*testing.T) {
			b.fill(c.from, "1", "2", "3", "4", "5")
			moveAll(c.from, c.to, "Move 5 messages?")
			p.click("Move")
			p.see("2 of 5 done")
			p.photograph("dialog-progress")
			c.stop()
			p.seeIn("dialog", "Stopped", "Moved 2 of 5 messages to "+c.to+".", "3 were not taken from "+c.from+".")
			p.photograph("dialog-stopped")
			p.click("Close")
			b.awaitStored(c.from, "3", "4", "5")
		})
	}

	p.run(b, "a cut connection is followed by the real count", func(*testing.T) {
		b.fill("cut", "1", "2")
		moveAll("cut", "spare", "Move 2 messages?")
		defer network.answer("/stores/cut/move", func(w http.ResponseWriter, r *http.Request) { network.pass(cutWriter{w}, r) })()
		p.allowErrors("409")
		p.click("Move")
		p.see("Moved 2 messages to spare.")
		b.awaitStored("spare", "1", "2")
	})

	p.run(b, "a request for named messages that is sent twice is told as done", func(*testing.T) {
		b.fill("cut", "3", "4")
		p.open("/stores/cut")
		p.click("Select " + b.ids("cut")[0])
		p.click("Remove 1 selected…")
		defer network.answer("/stores/cut/remove", network.sendTwice)()
		p.click("Remove for good")
		p.see("Removed 1 message.")
		b.awaitStored("cut", "4")
	})

	p.run(b, "a correction that is sent twice is not told as refused", func(*testing.T) {
		b.ask("store", "move", "cut", "--all", "--to", "cut.failed")
		p.openMessage("cut.failed", b.ids("cut.failed")[0])
		p.click("Edit and replay")
		p.retype("4", "5")
		defer network.answer("/stores/cut.failed/replay", network.sendTwice)()
		p.allowErrors("404")
		p.click(sendCorrection)
		p.seeIn("dialog", "Whether the message was replayed is unknown.")
		b.awaitStored("cut", "5")
		p.click("Close")
		p.click("Cancel")
		p.click("Discard")
	})

	p.run(b, "a count that cannot be had is unknown", func(*testing.T) {
		p.open("/stores/spare")
		p.click("Remove all…")
		p.see("Remove 2 messages?")
		defer network.cut("/stores/spare/remove")()
		defer network.answer("/stores/spare/sets/", http.NotFound)()
		p.click("Remove for good")
		p.seeIn("dialog", "The outcome is unknown", "How many were removed is unknown.")
		p.expectError("404")
		p.photograph("dialog-unknown")
		p.click("Close")
	})

	p.run(b, "a replay during which esb stops ends in plain words", func(*testing.T) {
		for range 2 {
			b.fill("small", "1", "2")
			b.ask("store", "move", "small", "--all", "--to", "small.failed")
		}
		p.open("/stores/small.failed")
		p.click("Replay all…")
		p.click("Replay")
		p.see("2 of 4 done")
		b.stop()
		p.seeIn("dialog", "esb was stopped before the work was finished.", "Replayed 2 of 4 messages.")
		p.seeNo("context canceled")
		p.photograph("dialog-esb-stopped")
	})
}
