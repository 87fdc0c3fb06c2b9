package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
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
	t.Parallel()
	for _, example := range []string{"quickstart", "guaranteed-delivery"} {
		b, clean := newBus(t), readFile(t, checkout(t, "examples/"+example+"/esb.xml"))
		b.write("esb.xml", clean, 0o600)
		want := b.run(0, "validate")
		for name, save := range savings {
			b.write("esb.xml", save(clean), 0o600)
			if got := b.run(0, "validate"); got != want {
				t.Errorf("%s, %s: got %v, want %v", example, name, got, want)
			}
		}
	}
}
