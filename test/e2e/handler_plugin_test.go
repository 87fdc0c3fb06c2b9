package e2e

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

func TestAWasmMediatorIsAHandler(t *testing.T) {
	need.Slow(t, "builds a module")
	t.Parallel()
	module := filepath.Join(t.TempDir(), "doorman.wasm")
	check(t, build.Wasm(module, "test/e2e/testdata/doorman"))
	b := newWasmBus(t, `<proxy name="Orders">
		<handlers><handler class="com.example.Doorman"><property name="word" value="open-sesame"/></handler></handlers>
		<target><inSequence><header name="X-Seen" scope="transport" expression="concat($ctx:ESB_CALLER, $trp:X-Word)"/><respond/></inSequence></target></proxy>`)
	b.run(0, "plugin", "install", module)
	b.start()
	const body = `{"from": "ali"}`
	b.request(http.StatusUnauthorized, http.MethodPost, ordersPath, body, "X-Word", "barley")
	b.request(http.StatusInternalServerError, http.MethodPost, ordersPath, body, "X-Word", "open-sesame", "X-Do", "panic")
	got := b.request(http.StatusOK, http.MethodPost, ordersPath, body, "X-Word", "open-sesame", "Content-Type", "application/json")
	if got.header.Get("X-Seen") != "ali" || got.body != body {
		t.Errorf("got %+v", got)
	}
}
