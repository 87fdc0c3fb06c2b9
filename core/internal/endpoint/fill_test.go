package endpoint_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

// called returns the URI that a backend is asked for when a caller's value is in the properties v
// and uri.var.v, or "" after a fault. In the mediators, HOST is the backend's host and port.
func called(t *testing.T, mediators, value string) string {
	t.Helper()
	backend := bustest.Start(t, "")
	mediators = `<property name="v" expression="$trp:V"/><property name="uri.var.v" expression="$trp:V"/>
		<property name="base" value="http://HOST/api"/><property name="uri.var.base" value="http://HOST"/>` + mediators + `<respond/>`
	host := strings.NewReplacer("HOST", strings.TrimPrefix(backend.Backend, "http://"))
	bus := bustest.Start(t, bustest.Proxy(host.Replace(mediators)))
	status := bus.Post("text/plain", "x", "V", host.Replace(value)).Status
	received := backend.Received()
	switch {
	case len(received) == 1 && status == http.StatusOK:
		return received[0].URI
	case len(received) > 0 || status != http.StatusInternalServerError || strings.Contains(bus.Log(), "dial"):
		t.Errorf("%s with %q: status %d after %v\n%s", mediators, value, status, received, bus.Log())
	}
	return ""
}

type urlCase struct{ config, value, want string }

func checkURLs(t *testing.T, mediators func(config string) string, cases []urlCase) {
	t.Helper()
	for _, c := range cases {
		got := called(t, mediators(c.config), c.value)
		if got != c.want {
			t.Errorf("%s with %q calls %q, want %q", c.config, c.value, got, c.want)
		}
	}
}

func TestAValueInAnAddressFillsItsOwnPlace(t *testing.T) {
	checkURLs(t, func(uri string) string { return `<call><endpoint><address uri="` + uri + `"/></endpoint></call>` }, []urlCase{
		{"http://HOST/orders/${v}/notes", "7/cancel", "/orders/7%2Fcancel/notes"},
		{"http://HOST/café list/${v}", "7/cancel", "/caf%C3%A9%20list/7%2Fcancel"},
		{"http://HOST/orders/${v}/notes", `7\a;b?c#d`, "/orders/7%5Ca%3Bb%3Fc%23d/notes"},
		{"http://HOST/orders/${v}", "%2e%2e", "/orders/%252e%252e"},
		{"http://HOST/orders/${v}", "..", ""},
		{"http://HOST/orders/${v}", `..\admin`, ""},
		{"http://HOST/orders?id=${v}&amp;all=0", "7&all=1#", "/orders?id=7%26all%3D1%23&all=0"},
		{"http://ann:${v}@HOST/orders", "a/b@c", "/orders"},
		{"http://${v}/orders", "HOST", "/orders"},
		{"http://HOST${v}/orders", "/admin", ""},
		{"${v}://HOST/orders", "http", "/orders"},
		{"${v}://HOST/orders", "http://HOST/admin?", ""},
		{"${v}/orders", "http://HOST/a/b", "/a/b/orders"},
		{"${base}/${v}", "7/cancel", "/api/7%2Fcancel"},
		{"${base}${v}", "/orders/7", "/api/orders/7"},
		{"http://HOST${v}", "/orders/7?x", "/orders/7%3Fx"},
		{"http://HOST${v}", "/orders/../admin", ""},
		{"http://HOST${v}", "@HOST/admin", ""},
	})
}

func TestAValueInAURITemplateLeavesTheRestOfItStanding(t *testing.T) {
	checkURLs(t, func(uri string) string { return `<call><endpoint><http uri-template="` + uri + `"/></endpoint></call>` }, []urlCase{
		{"http://HOST/café/{uri.var.v}/notes", "7/cancel", "/caf%C3%A9/7%2Fcancel/notes"},
		{"http://HOST/files/{+uri.var.v}", "a/b%20c?x=1&y=2", "/files/a/b%20c?x=1&y=2"},
		{"http://HOST/files/{+uri.var.v}/notes", "a/b?", "/files/a/b%3F/notes"},
		{"http://HOST/files/{+uri.var.v}?all=0", "a#", "/files/a%23?all=0"},
		{"http://HOST/files/{+uri.var.v}", "%2e%2E/admin", ""},
		{"http://HOST/files?name={+uri.var.v}", "a/b&all=1", "/files?name=a/b%26all=1"},
		{"http://HOST/files?{+uri.var.v}", "a=1&b=2", "/files?a=1&b=2"},
		{"http://HOST{+uri.var.v}/notes", "/a/b", "/a/b/notes"},
		{"http://HOST{+uri.var.v}", "@HOST/admin", ""},
		{"{uri.var.base}{+uri.var.v}", "/a?b=1", "/a?b=1"},
		{"{uri.var.base}{+uri.var.v}", "@HOST/admin", ""},
		{"http://{+uri.var.v}/notes", "HOST/a", "/a/notes"},
		{"http://{+uri.var.v}.invalid/notes", "HOST/admin?", ""},
		{"{uri.var.v}", "http://HOST/a/b?c=1", "/a/b?c=1"},
	})
}

func TestRewriteAddsAMessagesValueAsOneSegmentOrParameter(t *testing.T) {
	rewrite := func(actions string) string {
		return `<header name="To" value="http://HOST/orders"/><rewrite><rewriterule>` + actions + `</rewriterule></rewrite><call/>`
	}
	const (
		slash = `<action type="append" fragment="path" value="/"/>`
		query = `<action fragment="query" value="all=0&amp;id="/>`
	)
	action := func(kind, fragment string) string {
		return `<action type="` + kind + `" fragment="` + fragment + `" xpath="$ctx:v"/>`
	}
	checkURLs(t, rewrite, []urlCase{
		{slash + action("append", "path"), "../admin", ""},
		{slash + action("append", "full"), `..\admin`, ""},
		{slash + action("append", "path"), "7/cancel", "/orders/7%2Fcancel"},
		{slash + action("append", "path"), "%2e%2e", ""},
		{slash + action("append", "full"), "7?all=1", "/orders/7%3Fall=1"},
		{action("append", "path"), "/7", "/orders/7"},
		{action("prepend", "path"), "/v1/admin", "/v1%2Fadmin/orders"},
		{action("set", "path"), "/a/b", "/a/b"},
		{action("set", "path"), "/a/%2E%2e/b", ""},
		{action("set", "full"), "http://HOST/a/../b", ""},
		{query + action("append", "query"), "7&all=1", "/orders?all=0&id=7%26all=1"},
		{query + action("append", "full"), "&all=1", "/orders?all=0&id=%26all=1"},
		{action("append", "query"), "id=7&all=1", "/orders?id=7%26all=1"},
		{`<action type="replace" fragment="path" regex="orders" xpath="$ctx:v"/>`, "a/b", "/a%2Fb"},
		{`<action type="replace" regex="orders" xpath="$ctx:v"/>`, "a/b?c", "/a%2Fb%3Fc"},
		{slash + `<action type="append" fragment="path" xpath="url-encode($ctx:v)"/>`, "7/a", "/orders/7%2Fa"},
		{`<action type="append" fragment="path" xpath="concat('/by/id/', $ctx:v)"/>`, "7/cancel", "/orders/by/id/7%2Fcancel"},
		{`<action fragment="query" xpath="concat('all=0&amp;id=', $ctx:v)"/>`, "7&all=1", "/orders?all=0&id=7%26all=1"},
		{`<action xpath="$ctx:base"/>`, "", "/api"},
		{`<action type="append" value="/a/b?c=1&amp;d=2"/>`, "", "/orders/a/b?c=1&d=2"},
		{slash + `<action type="append" fragment="path" value="../admin"/>`, "", ""},
	})
}

func TestNoToAddressOrPostfixClimbsOutOfItsPath(t *testing.T) {
	const (
		to      = `<header name="To" expression="concat('http://HOST/orders/', $ctx:v)"/><call/>`
		postfix = `<property name="REST_URL_POSTFIX" scope="axis2" expression="$ctx:v"/><call><endpoint><address uri="http://HOST/é%2Fe"/></endpoint></call>`
	)
	checkURLs(t, func(mediators string) string { return mediators }, []urlCase{
		{to, "../admin", ""},
		{to, "%2e%2e%5cadmin", ""},
		{to, "a b%2Fc", "/orders/a%20b%2Fc"},
		{postfix, "..;/admin", ""},
		{postfix, "a/b%2Fc", "/%C3%A9%2Fe/a/b%2Fc"},
	})
}

func TestAPathThatTheConfigurationPutInAPropertyStaysAsWritten(t *testing.T) {
	got := called(t, `<property name="more" value="/a/b"/><header name="To" value="http://HOST/orders"/>
		<rewrite><rewriterule><action type="append" fragment="path" xpath="get-property('more')"/></rewriterule></rewrite><call/>`, "")
	if got != "/orders/a/b" {
		t.Errorf("the backend was asked for %q", got)
	}
}

func TestAValueThatConcatPutsInAURLFillsItsOwnPlace(t *testing.T) {
	for _, mediators := range []string{
		`<header name="To" expression="concat('http://HOST', PIECES)"/><call/>`,
		`<property name="REST_URL_POSTFIX" scope="axis2" expression="concat(PIECES)"/><call><endpoint><address uri="http://HOST"/></endpoint></call>`,
		`<property name="u" expression="concat('http://HOST', PIECES)"/><call><endpoint><address uri="${u}"/></endpoint></call>`,
		`<property name="uri.var.u" expression="concat(PIECES)"/><call><endpoint><http uri-template="http://HOST{+uri.var.u}"/></endpoint></call>`,
	} {
		checkURLs(t, func(pieces string) string { return strings.Replace(mediators, "PIECES", pieces, 1) }, []urlCase{
			{`'/orders/', $ctx:v, '/notes'`, "7/cancel?", "/orders/7%2Fcancel%3F/notes"},
			{`'/orders/', url-encode($ctx:v)`, "7/a", "/orders/7%2Fa"},
			{`'/orders?id=', $ctx:v`, "7&all=1", "/orders?id=7%26all=1"},
			{`'/orders?', $ctx:v`, "id=7&all=1", "/orders?id=7&all=1"},
			{`'/api', $ctx:v`, "/orders/7?all=1", "/api/orders/7?all=1"},
		})
	}
	checkURLs(t, func(pieces string) string { return `<header name="To" expression="concat(` + pieces + `)"/><call/>` }, []urlCase{
		{`'http://HOST', $ctx:v`, "/orders/7", "/orders/7"},
		{`'http://HOST', $ctx:v`, "@HOST/admin", ""},
		{`'http://', $ctx:v, '/orders'`, "HOST", "/orders"},
		{`'http://', $ctx:v, '/orders'`, "HOST/admin?", ""},
		{`$ctx:v, '/orders'`, "http://HOST/api", "/api/orders"},
	})
}

func TestAnEmptyValueLeavesNoEmptySegmentInsideAPath(t *testing.T) {
	address := func(uri string) string { return `<call><endpoint><address uri="` + uri + `"/></endpoint></call>` }
	template := func(uri string) string { return `<call><endpoint><http uri-template="` + uri + `"/></endpoint></call>` }
	const empty = `<property name="v" expression="string(//none)"/><property name="uri.var.v" expression="$ctx:v"/>`
	checkURLs(t, func(mediators string) string { return empty + mediators }, []urlCase{
		{address("http://HOST/orders/${v}/notes"), "", ""},
		{address("http://HOST/orders/${v}${v}/notes"), "", ""},
		{template("http://HOST/orders/{uri.var.v}/notes"), "", ""},
		{template("http://HOST/orders/{+uri.var.v}/notes"), "", ""},
		{template("http://HOST/orders{/uri.var.v}/notes"), "", ""},
		{`<header name="To" expression="concat('http://HOST/orders/', $ctx:v, '/notes')"/><call/>`, "", ""},
		{`<header name="To" value="http://HOST/orders/ID/notes"/>
			<rewrite><rewriterule><action type="replace" fragment="path" regex="ID" xpath="$ctx:v"/></rewriterule></rewrite><call/>`, "", ""},
		{address("http://HOST/orders/${v}"), "", "/orders/"},
		{address("http://HOST/orders${v}/notes"), "", "/orders/notes"},
		{address("http://HOST/orders?in=/${v}/"), "", "/orders?in=//"},
	})
}

func TestACallersQueryCannotRepeatAParameterOfTheAddress(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(`<call><endpoint><address uri="$BACKEND/orders?role=user&amp;dry"/></endpoint></call><respond/>`))
	for i, c := range []struct{ query, want string }{
		{"role=admin", ""},
		{"a=1&r%6Fle=admin&dry=0&role&a=%32", "&a=1&a=%32"},
		{"roles=a&b=role", "&roles=a&b=role"},
	} {
		bus.Do(http.MethodGet, "/services/P?"+c.query, "")
		if got := bus.Received()[i].URI; got != "/orders?role=user&dry"+c.want {
			t.Errorf("?%s calls %s", c.query, got)
		}
	}
}
