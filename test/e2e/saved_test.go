package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

// savings are the ways in which people save and type one configuration.
var savings = map[string]func(xml string) string{
	"BOM and CRLF": func(xml string) string { return "\ufeff" + strings.ReplaceAll(xml, "\n", "\r\n") },
	"Latin-1":      func(xml string) string { return "<?xml version='1.0' encoding='iso-8859-1'?><!-- caf\xe9 -->" + xml },
	"UTF-16": func(xml string) string {
		wide, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(`<?xml version="1.0" encoding="UTF-16"?>` + xml)
		return wide
	},
	"prefixes": func(xml string) string {
		xml = regexp.MustCompile(`<(/?)(\w+[\s/>])`).ReplaceAllString(xml, "<${1}syn:$2")
		return strings.NewReplacer(`xmlns="`, `xmlns:syn="`, "xmlns:s=", "xmlns:shop=", "/s:", "/shop:").Replace(xml)
	},
	"spaces": func(xml string) string {
		xml = regexp.MustCompile(`="([^"]*)"`).ReplaceAllString(xml, "=\" $1\n \"")
		return regexp.MustCompile(`>([^<\s][^<]*)</`).ReplaceAllString(xml, ">\n  $1\n</")
	},
}

func TestTheRoutingExampleMeansTheSameHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	clean := readFile(t, checkout(t, "examples/routing/esb.xml"))
	for name, save := range savings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shop, b := upBackend(t, nil), newBus(t)
			b.write("esb.xml", save(replace(t, clean, "127.0.0.1:8280", shop.Addr)), 0o600)
			b.start()
			post := func(status int, contentType, body string) string {
				return b.request(status, http.MethodPost, "/orders", body, "Content-Type", contentType).body
			}
			post(http.StatusAccepted, "application/xml", `<order xmlns="urn:shop"><item>"tea" &amp; pot</item><quantity>2</quantity></order>`)
			post(http.StatusAccepted, "application/json", `{"item":"cups","quantity":500}`)
			contains(t, post(http.StatusBadRequest, "application/json", `{"item":"cups"}`), `"error"`)
			shop.awaitBodies(`{"item":"\"tea\" & pot","quantity":2}`)
			b.awaitStored("review", `{"item":"cups","quantity":500}`)
		})
	}
}

func TestEveryExampleIsValidHoweverItIsSaved(t *testing.T) {
	need.Slow(t, "builds every example's plugins")
	t.Parallel()
	examples, err := os.ReadDir(checkout(t, "examples"))
	check(t, err)
	for _, example := range examples {
		t.Run(example.Name(), func(t *testing.T) {
			b := busForExample(t, example.Name())
			clean := readFile(t, filepath.Join(b.Dir, "example", "esb.xml"))
			want := b.run(0, "validate", "--config", "example/esb.xml")
			for name, save := range savings {
				b.write("example/esb.xml", save(clean), 0o600)
				got := b.run(0, "validate", "--config", "example/esb.xml")
				if withoutPlaces(got.String()) != withoutPlaces(want.String()) {
					t.Errorf("%s: got %v, want %v", name, got, want)
				}
			}
		})
	}
}

// withoutPlaces drops the lines and columns of warnings, which another way of saving moves.
func withoutPlaces(report string) string {
	return regexp.MustCompile(`\.xml:\d+:\d+`).ReplaceAllString(report, ".xml")
}

// busForExample has a copy of an example in the folder "example", and what its README installs.
func busForExample(t *testing.T, name string) *bus {
	t.Helper()
	b := newWasmBus(t)
	b.Env = []string{"SIGNING_SECRET=Jefe", "webhook-secret=whsec_DemoOnlyDemoOnlyDemoOnlyDemoOnly", "erp-secret=demo-only-1"}
	check(t, os.CopyFS(filepath.Join(b.Dir, "example"), os.DirFS(checkout(t, "examples/"+name))))
	switch name {
	case "activemq", "durable-subscriber":
		b.installStore("jms")
	case "kafka-cluster":
		b.installStore("kafka")
	case "failed-queue", "route-by-reply":
		// As a process, since compiling a module takes seconds.
		program, err := build.Program(t.TempDir(), "examples/"+name)
		check(t, err)
		b.run(0, "plugin", "install", program)
	case "mask", "sign":
		module := filepath.Join(t.TempDir(), name+".wasm")
		check(t, build.Wasm(module, "examples/"+name))
		b.run(0, "plugin", "install", module)
	case "rust-mediator":
		need.Rust(t)
		module, err := build.RustExample(t.TempDir())
		check(t, err)
		b.run(0, "plugin", "install", module)
	}
	return b
}
