package e2e

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/esb/esb/test/internal/harness"
)

func TestConsoleTakesAnOperatorFromAStoppedProcessorToTheReplay(t *testing.T) {
	// The long number and the line ends must come through the viewer and the editor unchanged.
	const bad = "{\"order\":12345678901234567890,\r\n\"price\":1.10,\"quantity\":-1}"
	shop := upBackend(t, refusing(bad))
	b := startBus(t, badgerStore, intake, forwarder(shop, "max.delivery.attempts=2"))
	b.post(bad, "second", "third")
	stopped := b.awaitState("deliver", "deactivated")

	p := b.openConsole()
	p.see("deliver is deactivated", stopped.Reason, "3 messages", "Orders", "shop")
	p.click("Open the blocking message")
	p.see("Blocks deliver", "500", "not this one", `"order": 12345678901234567890,`, `"price": 1.10,`)
	p.click("Park")
	p.see("Moved 1 message to orders.failed.")
	b.awaitStored("orders.failed", bad)
	p.click("Activate deliver")
	shop.awaitBodies(bad, bad, "second", "third")

	p.click("Overview")
	p.see("1 message parked in orders.failed")
	p.click("Review")
	p.click(b.awaitStored("orders.failed", bad)[0].ID)
	p.see("Why it failed", "not this one", "orders, by deliver")
	p.click("Edit and replay")
	p.retype("-1", "7")
	p.awaitPoll()
	p.press("0")
	p.click(sendCorrection)
	p.see("Replayed 1 message.", "It was delivered at")
	p.expectError("404")
	shop.awaitBodies(bad, bad, "second", "third", replace(t, bad, "-1", "70"))
	b.awaitDepth("orders.failed", 0)
	p.click("Overview")
	p.see("Nothing needs attention.")
}

func TestConsoleShowsMarkupAndHiddenCharactersAsText(t *testing.T) {
	const markup = `<img id=planted src=x onerror=alert(1)>`
	name := html.EscapeString(markup)
	b := startBus(t, store(name, "memory"), replace(t, intake, `"orders"`, `"`+name+`"`))
	b.request(http.StatusAccepted, http.MethodPost, ordersPath, "body "+markup+"\x1b[2J\u202eend", "X-Note", "header "+markup)

	p := b.openConsole()
	showsAsText := func(texts ...string) {
		t.Helper()
		p.see(texts...)
		p.holds(`!document.getElementById('planted')`)
	}
	showsAsText(markup)
	p.click(markup)
	showsAsText(markup, "oldest first")
	p.holds(`document.querySelector('a.id')`)
	p.click(evaluate[string](p, `() => document.querySelector('a.id').innerText`))
	showsAsText("header "+markup, "body "+markup+"‹U+001B›[2J‹U+202E›end")
	p.click("Remove…")
	showsAsText("What you remove from " + markup)
}

func TestConsoleShowsEachKindOfBodyAndEditsOnlyText(t *testing.T) {
	b := startBus(t, badgerStore, intake)
	bodies := []struct {
		body, header, value, shown string
		editable                   bool
	}{
		{`<a x="1>2"><b>t</b><c/><![CDATA[<d>]]></a>`, "Content-Type", "text/xml", "<a x=\"1>2\">\n  <b>t</b>\n  <c/>\n  <![CDATA[<d>]]>\n</a>", true},
		{`{"a":[],"a":"\u00e9,{","n":1e400}`, "Content-Type", "application/json", "{\n  \"a\": [],\n  \"a\": \"\\u00e9,{\",\n  \"n\": 1e400\n}", true},
		{`["` + strings.Repeat("x", 200_000) + `"]`, "Content-Type", "application/json", "Cut after 100,000 characters", true},
		{"caf\xe9", "Content-Type", "text/plain; charset=ISO-8859-1", "café", true},
		{"\x00\xff\x41", "Content-Type", "application/octet-stream", "00 ff 41", false},
		{"packed", "Content-Encoding", "br", "it is compressed (br)", false},
	}
	for _, c := range bodies {
		b.request(http.StatusAccepted, http.MethodPost, ordersPath, c.body, c.header, c.value)
	}
	stored, err := b.List("orders")
	check(t, err)
	p := b.openConsole()
	for i, c := range bodies {
		p.visit("/stores/orders/messages/" + url.PathEscape(stored[i].ID))
		p.see(c.shown)
		p.click("Edit and replay")
		p.see("Upload a file…")
		p.holds(fmt.Sprint(`Boolean(document.querySelector('textarea')) === `, c.editable))
	}
}

func TestConsoleWorksByKeyboardAndAsksBeforeDiscarding(t *testing.T) {
	b := startBus(t, badgerStore, intake, forwarder(upBackend(t, statuses(200))))
	p := b.openConsole()
	p.see("deliver")
	p.tabTo("Skip to the content")
	p.press(kb.Enter)
	p.tabTo("orders")
	p.press(kb.Enter)
	p.see("No messages are waiting")
	p.tabTo("Pause deliver")
	p.press(kb.Enter)
	b.awaitState("deliver", "paused")
	p.await("the focus to stay on the button", func() bool { return p.focused() == "Activate deliver" })

	b.post("first", "second")
	stored := b.awaitStored("orders", "first", "second")
	p.see(stored[0].ID)
	p.tabTo("Select " + stored[0].ID)
	p.press(" ")
	p.awaitPoll()
	p.tabTo("Remove 1 selected…")
	p.press(kb.Enter)
	p.see("Remove 1 message?")
	p.press(kb.Escape)
	p.holds(`!document.querySelector('dialog[open]')`)
	b.awaitStored("orders", "first", "second")
	p.press(kb.Enter)
	p.tabTo("Remove for good")
	p.press(kb.Enter)
	b.awaitStored("orders", "second")
}

func TestConsolePagesAndMovesAndReplaysAWholeStore(t *testing.T) {
	b := startBus(t, badgerStore, intake)
	bodies := numbered(30)
	b.post(bodies...)
	p := b.openConsole()
	p.click("orders")
	p.see("1–25, oldest first")
	p.click("Next")
	p.see("26–30, oldest first")
	p.click("Move all…")
	p.chooseTarget("orders.failed")
	p.click("Continue")
	p.click("Move")
	p.see("Moved 30 messages to orders.failed.", "No messages are waiting")
	b.awaitStored("orders.failed", bodies...)
	p.holds(`document.querySelector('[role=slider]')?.ariaValueMax > 0`)
	p.tabTo("Depth")
	p.press(kb.Home)
	p.holds(`document.activeElement.ariaValueNow === '0' && document.querySelector('.cursor')`)
	p.click("Overview")
	p.click("Replay all…")
	p.click("Replay")
	p.see("Replayed 30 messages.")
	b.awaitStored("orders", bodies...)
	p.click("Filter by name")
	p.press("FAILED")
	p.holds(`document.querySelectorAll('.band').length === 1 && document.querySelector('.band').innerText.includes('orders.failed')`)
	p.click("Plugins")
	p.click("forwarding")
	p.see("max.delivery.attempts")
}

func TestConsoleStopsAMoveAndLosesNothing(t *testing.T) {
	b := startBus(t, badgerStore, intake, store("spare", "memory"))
	b.post("first", "second")
	p := b.openConsole()
	p.click("orders")
	p.click("Move all…")
	p.chooseTarget("spare")
	p.click("Continue")
	p.see("Move 2 messages?")
	check(t, b.FreezePlugin("memory"))
	p.click("Move")
	p.see("Moving 2 messages")
	p.click("Stop")
	// The write that has begun may yet succeed.
	p.see("How many were moved is unknown.")
	check(t, b.KillPlugin("memory"))
	b.awaitStored("orders", "first", "second")
}

func TestConsoleSignsInAndOutAndSaysWhenTheServerIsAway(t *testing.T) {
	b := startBus(t, badgerStore, intake)
	p := b.openConsole()
	history, err := chromedp.Run(p.ctx, chromedp.NavigationEntries())
	check(t, err)
	for _, entry := range history.Entries {
		if strings.Contains(entry.URL, "token") {
			t.Errorf("the tab's history has %s", entry.URL)
		}
	}
	session := p.session()
	p.click("Sign out")
	p.see("Sign in to esb")

	p.visit("token=" + session)
	p.see("The token was refused")
	p.expectError("401")
	p.holds(`document.activeElement.name === 'token'`)
	p.press(" " + harness.Token + kb.Enter)
	p.see("Nothing needs attention.")

	b.stop()
	p.see("The server cannot be reached.")
	p.expectError("net::ERR_")
}

func TestAPageOnAnotherOriginCannotPauseAProcessor(t *testing.T) {
	b := startBus(t, badgerStore, intake, forwarder(upBackend(t, statuses(200))))
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!doctype html><title>Another site</title>")
	}))
	t.Cleanup(other.Close)

	// The same tab has signed in, so whatever the browser would add by itself is there to be added.
	p := b.openConsole()
	p.do(chromedp.Navigate(other.URL))
	outcome := evaluate[string](p, `async (admin, token) => {
		const pause = options => fetch(admin + '/api/v1/processors/deliver/pause', {method: 'POST', ...options}).then(r => r.type, () => 'refused');
		document.body.append(Object.assign(document.createElement('iframe'), {src: admin + '/console/'}));
		await pause({mode: 'no-cors', credentials: 'include'});
		return await pause({headers: {Authorization: 'Bearer ' + token}});
	}`, "http://"+b.Admin, harness.Token)
	if outcome != "refused" {
		t.Errorf("the other page got an answer of type %s", outcome)
	}
	for _, refusal := range []string{"401", "CORS policy", "net::ERR_", "frame-ancestors"} {
		p.expectError(refusal)
	}
	b.awaitState("deliver", "active")
}
