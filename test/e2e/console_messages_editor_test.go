package e2e

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/esb/esb/test/need"
)

const sendCorrection = "Replay with these changes"

func TestConsoleSendsExactlyTheCorrectionAndAsksBeforeHarm(t *testing.T) {
	need.Slow(t, "runs a browser")
	shop := newPickyShop(t)
	b := startBus(t, heldStore("held"), deliveredStore("sent", shop.backend, inactive),
		heldStore("full", "max.messages=1"), endpoint("shop", shop.URL()), processor("full-sender", "forwarding", "full", "target.endpoint=shop", "max.delivery.attempts=1"))
	p := b.openConsole()
	p.allowErrors("404", "422")

	// edit stores a message behind the others, and opens it in the editor.
	edit := func(store, body string, headers ...string) (id string) {
		p.t.Helper()
		b.request(http.StatusAccepted, http.MethodPost, "/services/"+store, body, headers...)
		ids := b.ids(store)
		id = ids[len(ids)-1]
		p.openMessage(store, id)
		p.click("Edit and replay")
		return id
	}
	holds := func(id, want string) {
		p.t.Helper()
		body, err := b.API(http.MethodGet, "/stores/held/messages/"+id+"/body")
		check(p.t, err)
		same(p.t, "the message", []string{string(body)}, []string{want})
	}
	sendWith := func(label string) {
		p.t.Helper()
		p.click(label)
		p.see("An operator corrected this message")
	}

	for _, c := range []struct{ name, contentType, body, old, typed, want string }{
		{"ISO-8859-1", "text/xml", "<?xml version='1.0' encoding='ISO-8859-1'?><a>caf\xe9 \x80 X</a>", "X", "ü", "<?xml version='1.0' encoding='ISO-8859-1'?><a>caf\xe9 \x80 \xfc</a>"},
		{"us-ascii", "text/plain; charset=us-ascii", "one X", "X", "two", "one two"},
		{"UTF-16", "text/plain", "\xff\xfea\x00X\x00", "X", "é", "\xff\xfea\x00\xe9\x00"},
		{"mixed line ends", "text/plain", "a\r\nb\nX\r\nd\re\n", "X", "c" + kb.Enter + "c", "a\r\nb\nc\r\nc\r\nd\re\n"},
		{"a line that is taken out", "text/plain", "a\r\nX\nc\rd\r\n", "X\n", kb.Backspace, "a\r\nc\rd\r\n"},
	} {
		p.run(b, c.name, func(*testing.T) {
			id := edit("held", c.body, "Content-Type", c.contentType)
			p.retype(c.old, c.typed)
			sendWith(sendCorrection)
			holds(id, c.want)
		})
	}

	p.run(b, "a character that the charset lacks is told", func(*testing.T) {
		for charset, character := range map[string]string{"ISO-8859-1": "€", "us-ascii": "é"} {
			id := edit("held", "one\nX", "Content-Type", "text/plain; charset="+charset)
			p.retype("X", character)
			p.click(sendCorrection)
			p.see(charset+" has no “"+character+"”", "line 2")
			p.photograph("editor")
			holds(id, "one\nX")
			p.click("Cancel")
			p.click("Discard")
		}
	})

	p.run(b, "headers are corrected, a file is sent as it is, and the original is shown", func(t *testing.T) {
		edit("sent", "\x00old", "X-Tenant", "north", "X-Trace", "1", "Content-MD5", "c3RhbGU=", "Authorization", "Bearer secret-token")
		const file = "\x00\xff\r\nnew\n"
		b.write("corrected.bin", file, 0o600)
		p.do(chromedp.SetUploadFiles("#upload", []string{filepath.Join(b.Dir, "corrected.bin")}))
		p.see("The body will be corrected.bin")
		p.click("Value of X-Tenant")
		p.press(kb.End + "-east")
		p.click("Remove X-Trace")
		p.click("Add a header")
		p.press("X-Added" + kb.Tab + "yes")
		p.photograph("editor-file")
		sendWith(sendCorrection)
		p.click("Show the original")
		p.seeIn(".card", "Original body", "00 6f 6c 64")
		p.seeIn(".card", "Original headers", "X-Trace")
		p.photograph("original")

		b.control("sent-sender", "activate")
		got := shop.awaitBodies(file)[0].Header
		same(t, "the headers", []string{got.Get("X-Tenant"), got.Get("X-Trace"), got.Get("X-Added"), got.Get("Content-MD5")}, []string{"north-east", "", "yes", ""})
	})

	p.run(b, "an empty body is asked about", func(*testing.T) {
		id := edit("held", "text")
		p.retype("text", kb.Backspace)
		p.click(sendCorrection)
		p.see("Send an empty body?")
		holds(id, "text")
		sendWith("Send it empty")
		holds(id, "")
	})

	p.run(b, "a broken body is asked about", func(*testing.T) {
		for _, c := range []struct{ contentType, body, want string }{{"text/xml", "<a>X</a>", "<a><</a>"}, {"application/json", `{"a":X`, `{"a":<`}} {
			id := edit("held", c.body, "Content-Type", c.contentType)
			p.retype("X", "<")
			p.click(sendCorrection)
			p.see("Send a body that does not parse?")
			p.photograph("dialog-broken")
			p.click("Cancel")
			holds(id, c.body)
			p.click(sendCorrection)
			sendWith("Send it as it is")
			holds(id, c.want)
		}
	})

	p.run(b, "typed text outlives Back and another operator's correction", func(*testing.T) {
		id := edit("held", "X")
		p.retype("X", "mine")
		p.back()
		p.click("Stay")
		b.write("theirs.txt", "theirs", 0o600)
		b.ask("store", "replay", "held", id, "--body", "theirs.txt")
		p.click(sendCorrection)
		p.see("Replace the other correction?")
		holds(id, "theirs")
		p.click("Replace it")
		p.seeNo(sendCorrection)
		holds(id, "mine")
	})

	p.run(b, "typed text outlives its message", func(*testing.T) {
		id := edit("held", "X")
		p.retype("X", "mine")
		b.ask("store", "rm", "held", id, "--yes")
		p.see("The message has left held, so this correction cannot be sent.")
		p.holds(`document.querySelector('textarea').value === 'mine'`)
		p.click("Cancel")
		p.click("Discard")
	})

	p.run(b, "the blocking message of a full store is replaced", func(*testing.T) {
		edit("full", orderRefusedWith(500, 1), "Content-Type", "application/json")
		b.awaitState("full-sender", "deactivated")
		p.retype("500", "200")
		sendWith(sendCorrection)
		b.awaitStored("full", orderRefusedWith(200, 1))
		p.click("Activate full-sender")
		p.see("It was delivered at")
	})
}
