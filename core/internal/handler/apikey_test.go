package handler_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/handler"
	"github.com/esb/esb/core/internal/mediator"
)

func TestAKeyNamesItsCallerAndIsNotStored(t *testing.T) {
	keys := fmt.Sprintf("\ufeff# partners\r\n shop = key-of-shop== \r\nshop=next-of-shop\r\n\r\nbank=SHA256:%X\r\n", sha256.Sum256([]byte("key-of-bank")))
	bus := bustest.Start(t, guarded(handlerXML("API-Key", "Keys", writeFile(t, keys), "header", "x-partner")))
	for key, name := range map[string]string{"key-of-shop==": "shop", "next-of-shop": "shop", "key-of-bank": "bank"} {
		got := bus.Post("text/plain", "hello", "X-Partner", key)
		if got.Status != http.StatusAccepted {
			t.Fatalf("%s: %+v", key, got)
		}
		stored := bus.Stored("S")
		last := stored[len(stored)-1]
		if storedCaller(last) != name || strings.Contains(fmt.Sprint(last), key) {
			t.Errorf("%s was stored as %+v", key, last)
		}
	}
}

func TestEveryWrongKeyGetsTheSameAnswer(t *testing.T) {
	sum := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte("key-of-bank")))
	bus := bustest.Start(t, guarded(handlerXML("api-key", "keys", writeFile(t, "shop=key-of-shop\nbank="+sum))))
	for _, headers := range [][]string{
		{},
		{"X-Api-Key", ""},
		{"X-Api-Key", "key-of-sho"},
		{"X-Api-Key", "KEY-OF-SHOP"},
		{"X-Api-Key", sum},
		{"X-Api-Key", "key-of-shop", "X-Api-Key", "key-of-bank"},
		{"X_Api_Key", "key-of-shop"},
		{"ESB_CALLER", "shop"},
	} {
		got := bus.Post("text/plain", "hello", headers...)
		if got.Status != http.StatusUnauthorized || got.Body != "unauthorized\n" || got.Header.Get("WWW-Authenticate") != `ApiKey realm="esb"` {
			t.Errorf("%q: %+v", headers, got)
		}
	}
	if len(bus.Stored("S")) > 0 {
		t.Error("a refused message was stored")
	}
	log := bus.Log()
	if !strings.Contains(log, `service=P handler=api-key status=401 reason="the key is not known"`) || strings.Contains(strings.ToLower(log), "key-of") {
		t.Errorf("the log is %s", log)
	}
}

func TestAKeyIsCheckedWithoutAllocating(t *testing.T) {
	var report config.Report
	service := report.Parse("esb.xml", []byte(`<api><handlers>`+handlerXML("api-key", "keys", writeFile(t, "shop=key-of-shop"))+`</handlers></api>`))
	chain := handler.Build(&mediator.Builder{}, service)
	r := &handler.Request{Request: &http.Request{Header: http.Header{}}}
	sent := []string{"key-of-shop"}
	allocations := testing.AllocsPerRun(100, func() {
		r.Header["X-Api-Key"] = sent
		if chain.Check(r) != nil {
			t.Fatal("refused")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
