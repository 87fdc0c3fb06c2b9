package handler_test

import (
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/test/certtest"
)

func authorityFile(t *testing.T, authority certtest.Certificate) string {
	return writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Leaf.Raw})))
}

func TestAHandlerThatCannotBeSetUpStopsTheLoad(t *testing.T) {
	keysFile := writeFile(t, "shop=key-of-shop")
	key := handlerXML("api-key", "keys", keysFile)
	keys := func(content string) string { return guarded(handlerXML("api-key", "keys", writeFile(t, content))) }
	users := func(content string) string { return guarded(handlerXML("basic", "users", writeFile(t, content))) }
	ca := authorityFile(t, certtest.New(t, "ca", time.Hour))
	certificate := handlerXML("client-certificate", "ca", ca)
	api := func(attributes string) string {
		return `<api name="A" context="/a" ` + attributes + `><handlers>` + certificate + `</handlers><resource/></api>`
	}
	ann := userLine(t, "ann", "of-ann")
	for _, c := range []struct{ xml, want string }{
		{guarded(`<handler/>`), "needs the attribute class"},
		{guarded(handlerXML("api-keys")), `did you mean "api-key"?`},
		{guarded(handlerXML("com.example.Auth")), "write one of api-key, basic, client-certificate"},
		{guarded(`<handle class="api-key"/>`), `did you mean "handler"?`},
		{strings.Replace(guarded(), "<handlers>", `<handlers class="api-key">`, 1), "<handlers> has no attribute class"},
		{guarded("api-key"), "the text directly inside <handlers>"},
		{guarded(strings.Replace(certificate, "<handler ", `<handler names="shop" `, 1)), "<handler> has no attribute names"},
		{guarded(`<handler class="doorman" word="x"/>`), "<handler> has no attribute word"},
		{guarded(key + `</handlers><handlers>`), "takes one <handlers>"},
		{guarded(handlerXML("api-key")), `needs the property "keys"`},
		{guarded(handlerXML("api-key", "keys", keysFile, "heder", "X")), `did you mean "header"?`},
		{guarded(handlerXML("api-key", "keys", keysFile, "KEYS", keysFile)), "is given twice"},
		{guarded(handlerXML("api-key", "keys", keysFile, "header", "a b")), "the name of an HTTP header"},
		{guarded(handlerXML("api-key", "keys", "missing")), "there is no file missing"},
		{guarded(key, key), "an earlier one takes the header X-Api-Key"},
		{keys("# nobody\n"), "is empty"},
		{keys("a=1\nhush=="), "line 2: write NAME=KEY"},
		{keys("a=hush\r\n\r\nb=hush"), "line 3: an earlier line has the same key"},
		{keys(`a="hush"`), "in quotes"},
		{keys("a=sha256:hush"), "64 hexadecimal digits"},
		{keys("a=sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"), "an empty key"},
		{keys("a=hush\xe9"), "not UTF-8"},
		{users("ann:hush"), "htpasswd -B"},
		{users("ann:$apr1$hush$hush"), "htpasswd -B"},
		{users(ann[:len(ann)-1]), "htpasswd -B"},
		{users(strings.Replace(ann, "$04$", "$15$", 1)), "the cost 15"},
		{users(ann + "\n" + ann), "the same user"},
		{guarded(handlerXML("org.wso2.micro.integrator.security.handler.RESTBasicAuthHandler")), "name one with --users"},
		{guarded(handlerXML("rate-limit")), `needs the property "rate"`},
		{guarded(handlerXML("rate-limit", "rate", "0")), `rate is "0"`},
		{guarded(handlerXML("rate-limit", "rate", "NaN")), `rate is "NaN"`},
		{guarded(handlerXML("rate-limit", "rate", "1", "burst", "0")), "burst is 0"},
		{guarded(handlerXML("client-certificate", "ca", keysFile)), "holds no PEM certificate"},
		{guarded(handlerXML("client-certificate", "ca", writeFile(t, "-----BEGIN CERTIFICATE-----\nAA"))), "cut short"},
		{guarded(handlerXML("client-certificate", "ca", ca, "names", " ")), "names is empty"},
		{guarded(handlerXML("client-certificate", "ca", ca, "names", "*.example.com")), "no wildcards"},
		{strings.Replace(guarded(certificate), `name="P"`, `name="P" transports="http"`, 1), "add https to its transports"},
		{api(`transports="http"`), "add https to its transports"},
		{api(`binds-to="in"`) + `<inboundEndpoint name="in" protocol="http"><parameters><parameter name="inbound.http.port">1</parameter></parameters></inboundEndpoint>`,
			"whose protocol is https"},
		{strings.Replace(guarded(key), `name="P"`, `name="P" transports="http jms"`, 1), "cannot check what comes by jms"},
		{guarded(key) + `<task name="T"><property name="message" value="x"/><property name="injectTo" value="proxy"/><property name="proxyName" value="P"/></task>`,
			"cannot check a task's message"},
		{guarded(handlerXML("doormen")), `did you mean "doorman"?`},
		{guarded(handlerXML("doorman", "world", "x")), `did you mean "word"?`},
		{guarded(handlerXML("doorman", "word", "x", "word", "x")), "is given twice"},
	} {
		got := loadErrors(c.xml, doorman(nil))
		if !strings.Contains(got, c.want) || !strings.HasPrefix(got, "esb.xml:") || strings.Contains(got, "hush") {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAnExpiredAuthorityIsWarnedOf(t *testing.T) {
	_, findings := bustest.Load(guarded(handlerXML("client-certificate", "ca", authorityFile(t, certtest.New(t, "ca", -time.Hour)))))
	if len(findings) != 1 || !strings.Contains(findings[0].String(), "warning: every certificate") {
		t.Errorf("got %v", findings)
	}
}
