package message_test

import (
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/sdk"
)

const changeBody = `<payloadFactory media-type="xml"><format><b xmlns=""/></format></payloadFactory>`

func TestADigestLeavesOnlyWithTheBodyThatItWasGivenFor(t *testing.T) {
	const (
		save    = `<enrich><source type="body" clone="true"/><target type="property" property="saved"/></enrich>`
		putBack = `<enrich><source type="property" property="saved" clone="true"/><target type="body"/></enrich>`
		edit    = `<enrich><source type="inline"><c xmlns=""/></source><target xpath="//a" action="child"/></enrich>`
		setMD5  = `<header name="Content-MD5" scope="transport" value="own"/>`
	)
	all := []string{"Content-MD5", "Content-Digest", "Repr-Digest", "Digest", "ETag"}
	md5 := all[:1]
	plain := send("", "")
	toJSON := axis2("messageType", "application/json")
	for name, c := range map[string]struct {
		mediators string
		kept      []string
	}{
		"passed on":           {plain, all},
		"read":                {`<log level="full"/>` + send(`format="pox"`, ""), all},
		"put back":            {save + changeBody + putBack + plain, all},
		"replaced":            {changeBody + plain, nil},
		"edited":              {edit + plain, nil},
		"split":               {`<iterate expression="//i"><target><sequence>` + plain + `</sequence></target></iterate>`, nil},
		"converted":           {toJSON + plain, nil},
		"in another format":   {send(`format="soap12"`, ""), nil},
		"compressed":          {`<header name="Content-Encoding" scope="transport" value="gzip"/>` + plain, nil},
		"left out":            {axis2("NO_ENTITY_BODY", "true") + plain, nil},
		"set afterwards":      {changeBody + toJSON + setMD5 + plain, md5},
		"set before a change": {setMD5 + changeBody + plain, nil},
	} {
		var headers []string
		for _, header := range all {
			headers = append(headers, header, "caller's")
		}
		bus := bustest.Start(t, bustest.Proxy(c.mediators))
		bus.Post("application/xml", `<a ><i>1</i></a>`, headers...)
		got := bus.Received()
		if len(got) != 1 {
			t.Fatalf("%s: %d requests\n%s", name, len(got), bus.Log())
		}
		kept := slices.DeleteFunc(slices.Clone(all), func(header string) bool { return got[0].Header.Get(header) == "" })
		if !slices.Equal(kept, c.kept) {
			t.Errorf("%s: the backend got %v, want %v", name, kept, c.kept)
		}
	}
}

func TestAChangedReplyLosesItsETag(t *testing.T) {
	for mediators, want := range map[string]string{"": `"v1"`, changeBody: ""} {
		bus := bustest.Start(t, bustest.Proxy(changeBody+`<call><endpoint><address uri="$BACKEND"/></endpoint></call>`+mediators+`<respond/>`))
		bus.Handle(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("ETag", `"v1"`)
			_, _ = io.WriteString(w, "reply")
		})
		got := bus.Post("application/xml", "<a/>")
		if got.Status != http.StatusOK || got.Header.Get("ETag") != want {
			t.Errorf("after %q the caller got %+v, want the ETag %q", mediators, got, want)
		}
	}
}

func TestAChangedBodyIsStoredWithoutItsOldDigest(t *testing.T) {
	bus := bustest.Start(t, `<messageStore name="s" class="durable"/>`+bustest.Proxy(`<store messageStore="s"/>`+changeBody+`<store messageStore="s"/>`))
	bus.Post("application/xml", "<a/>", "Digest", "sha-256=x")
	var kept []bool
	for _, r := range bus.Stored("s") {
		kept = append(kept, slices.ContainsFunc(r.Headers, func(h sdk.Header) bool { return h.Name == "Digest" }))
	}
	if !slices.Equal(kept, []bool{true, false}) {
		t.Errorf("the records have a digest: %v; want only the first to", kept)
	}
}

func TestAChangedBodyLosesItsRangeOfBytes(t *testing.T) {
	for _, c := range []struct{ mediators, given, want string }{
		{"", "bytes 0-3/100", "bytes 0-3/100"},
		{changeBody, "bytes 0-3/100", ""},
		{changeBody, "items 0-24/319", "items 0-24/319"},
		{changeBody, "bytes */100", "bytes */100"},
	} {
		bus := bustest.Start(t, bustest.Proxy(c.mediators+send("", "")))
		bus.Post("application/xml", "<a/>", "Content-Range", c.given)
		if got := bus.Received()[0].Header.Get("Content-Range"); got != c.want {
			t.Errorf("after %q, %q leaves as %q", c.mediators, c.given, got)
		}
	}
}
