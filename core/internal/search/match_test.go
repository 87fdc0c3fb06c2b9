package search

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/needle"
	"github.com/esb/esb/sdk"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func compile(t testing.TB, f adminapi.Filter) *Matcher {
	t.Helper()
	m, err := Compile(f)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// withBody takes headers as names and values in turn.
func withBody(body string, headers ...string) *sdk.Record {
	r := &sdk.Record{ID: "id", Body: []byte(body)}
	for i := 0; i < len(headers); i += 2 {
		r.Headers = append(r.Headers, sdk.Header{Name: headers[i], Value: headers[i+1]})
	}
	return r
}

func withKey(r *sdk.Record, key string) *sdk.Record {
	r.Properties = append(r.Properties, sdk.Property{Scope: message.OwnScope, Name: "track.key", Value: key})
	return r
}

func encoded(text, label string) string {
	data, _ := charset.Encode(text, label)
	return string(data)
}

func packed(text string) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestABadFilterSaysWhy(t *testing.T) {
	for want, f := range map[string]adminapi.Filter{
		"the filter is empty": {},
		"text is blank":       {Text: " \t"},
		"error is blank":      {Error: " ", Key: "k"},
		"the limit is 1024":   {Text: strings.Repeat("a", MaxText+1)},
		"key is not UTF-8":    {Key: "\xff"},
		"status is 99":        {Status: new(99)},
		"status is -1":        {Status: new(-1)},
		"status is 1000":      {Status: new(1000)},
		`cause is "timeout"`:  {Cause: "timeout"},
		"is before since":     {Since: noon, Until: noon.Add(-time.Second)},
	} {
		_, err := Compile(f)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTextIsFoundAsAPersonReadsIt(t *testing.T) {
	m := compile(t, adminapi.Filter{Text: "müller & CO"})
	const text = "An MÜLLER & Co."
	for name, r := range map[string]*sdk.Record{
		"plain":           withBody(text),
		"the ID":          {ID: text},
		"among binary":    withBody("\x00\xff" + text + "\xc3"),
		"Latin-1":         withBody(encoded(text, "ISO-8859-1"), "content-type", `text/plain; charset="ISO-8859-1"`),
		"declared by XML": withBody(encoded(`<?xml version="1.0" encoding="ISO-8859-1"?><a>Müller &amp; Co</a>`, "ISO-8859-1")),
		"UTF-16LE":        withBody(encoded(text, "UTF-16LE"), "Content-Type", "text/plain;charset=utf-16le"),
		"a mark":          withBody(encoded(text, "UTF-16")),
		"no such charset": withBody(text, "Content-Type", "text/plain; charset=nothing"),
		"gzip":            withBody(packed(encoded(text, "UTF-16")), "Content-Encoding", "gzip"),
		"not gzip at all": withBody(text, "Content-Encoding", "gzip"),
		"JSON":            withBody(`{"to":"\ud83d\ude00 M\u00fcller \u0026 Co", "broken":"\u00`),
		"a form":          withBody("to=M%C3%BCller+%26+Co", "Content-Type", "application/x-www-form-urlencoded"),
	} {
		if !m.Match(r) {
			t.Errorf("%s is not found", name)
		}
	}
	for _, pattern := range []string{".*", "M.LLER", "[A]n", "%", "?"} {
		if compile(t, adminapi.Filter{Text: pattern}).Match(withBody(text)) {
			t.Errorf("%s is taken for a pattern", pattern)
		}
	}
}

func TestAShortTextIsNotFoundInARandomID(t *testing.T) {
	const random = "5a51476c-4711-4ccd-9ec6-3104a179dc20"
	for _, c := range []struct {
		text, id string
		want     bool
	}{
		{"4711", random, false},
		{"4711", "order-4711", true},
		{"4711", random + ".4711", true},
		{"5A51476C", random, true},
		{random, random, true},
	} {
		if got := compile(t, adminapi.Filter{Text: c.text}).Match(&sdk.Record{ID: c.id}); got != c.want {
			t.Errorf("%q in %q: got %v", c.text, c.id, got)
		}
	}
}

func TestOnlyTheStartOfACompressedBodyIsUnpacked(t *testing.T) {
	b := readBody(withBody(packed(strings.Repeat("a", 1<<20)), "Content-Encoding", "gzip"), 1000)
	if len(b.text) != 1000 || !b.cut {
		t.Errorf("got %d bytes, cut %v", len(b.text), b.cut)
	}
}

// A store's plugin leaves out the bodies that MayBeIn rules out.
func FuzzNoMatchIsRuledOutByAPlugin(f *testing.F) {
	const text = "a b&1"
	f.Add(text, "A B&1", "", "")
	f.Add(text, `{"a":"a b\u00261"}`, "application/json", "")
	f.Add(text, "<a>a b&amp;1</a>", "text/xml", "")
	f.Add(text, "x=a+b%261", "Application/X-WWW-Form-URLEncoded", "")
	f.Add(text, packed(text+text), "", "gzip")
	f.Add(text, encoded(text, "UTF-16"), "", "")
	f.Add(text, encoded(text, "UTF-16LE"), "text/plain; charset=utf-16le", "")
	f.Add("ab", "a\x1b(Bb", "text/plain; charset=iso-2022-jp", "")
	f.Add("ab", "a\x1b(Bb", "text/plain; charset=iso-2022-jp; x=utf-8", "")
	f.Add("Ã¼", `<?xml version="1.0" encoding="ISO-8859-1"?><a>ü</a>`, "", "")
	f.Add("ü", encoded(`<?xml version="1.0" encoding="ISO-8859-1"?><a>ü</a>`, "ISO-8859-1"), "", "")
	f.Fuzz(func(t *testing.T, sought, body, contentType, encoding string) {
		m, err := Compile(adminapi.Filter{Text: sought})
		if err != nil {
			t.Skip()
		}
		r := withBody(body, "Content-Type", contentType, "Content-Encoding", encoding)
		r.ID = ""
		if m.Match(r) && !needle.New(sought).MayBeIn(r.Body, contentType, encoding) {
			t.Error("it matches, and is ruled out")
		}
	})
}

func TestNoFilterMatchesAMaskedValue(t *testing.T) {
	const body = `{"order":"4711","password":"hunter2","copy":"hunter1/hunter1","escaped":"hunter1\/hunter1","secret":"a\"hunt\u0065r3"}`
	r := withKey(withBody(body, "X-API-Key", "hunter1/hunter1"), "hunter1/hunter1")
	r.To = "/orders?token=hunter4"
	r.Failure = &sdk.Failure{Error: "no key hunter1/hunter1 at http://ann:hunter5@shop/"}
	for _, f := range []adminapi.Filter{{Text: "hunter"}, {Text: "****"}, {Error: "hunter"}, {Key: "hunter1/hunter1"}, {Key: "********"}} {
		if compile(t, f).Match(r) {
			t.Errorf("%+v matches", f)
		}
	}
	if !compile(t, adminapi.Filter{Text: "4711", Error: "NO KEY"}).Match(r) {
		t.Error("the rest is not found")
	}
}

func TestAMessageHasToMeetEveryField(t *testing.T) {
	parked := withKey(&sdk.Record{ID: "parked", StoredAt: noon, Failure: &sdk.Failure{Status: 503, Error: "busy"}}, "K1")
	attempts := message.Attempts{}.
		With(noon, sdk.Outcome{Action: sdk.ActionSend, Status: 503, Error: "busy"}).
		With(noon, sdk.Outcome{Action: sdk.ActionSend, Error: "refused"})
	retried := (&sdk.Record{ID: "retried", StoredAt: noon.Add(time.Hour)}).WithAttempts(attempts.Encode())
	for _, c := range []struct {
		filter adminapi.Filter
		want   string
	}{
		{adminapi.Filter{Status: new(503)}, "parked"},
		{adminapi.Filter{Status: new(0)}, "retried"},
		{adminapi.Filter{Error: "busy"}, "parked"},
		{adminapi.Filter{Error: "refused"}, "retried"},
		{adminapi.Filter{Error: "refused", Status: new(503)}, ""},
		{adminapi.Filter{Key: "K1"}, "parked"},
		{adminapi.Filter{Key: "K"}, ""},
		{adminapi.Filter{Since: noon}, "parked retried"},
		{adminapi.Filter{Since: noon.Add(1)}, "retried"},
		{adminapi.Filter{Until: noon}, "parked"},
	} {
		var got []string
		for _, r := range []*sdk.Record{parked, retried, {ID: "untimed and untried"}} {
			if compile(t, c.filter).Match(r) {
				got = append(got, r.ID)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %q, want %q", c.filter, got, c.want)
		}
	}
}

func TestAPreviewIsOneLineWithNoCredential(t *testing.T) {
	long := strings.Repeat("s", 2*previewSource)
	for want, r := range map[string]*sdk.Record{
		`{ "a": 1 } [2J`:                   withBody("{\n\t\"a\": 1\r\n}\x1b[2J\u202e"),
		"Müller":                           withBody(packed(encoded("Müller", "UTF-16")), "Content-Encoding", "gzip"),
		"":                                 withBody("\x89PNG\x00"),
		"<order/></s:Body></s:Envelope>":   withBody(`<?xml version="1.0"?> <s:Envelope xmlns:s="x"><s:Header/><s:Body><order/></s:Body></s:Envelope>`),
		`{"password":"********"} ********`: withBody(`{"password":"p"} 0123456789`, "Authorization", "Token 0123456789"),
		`{"copy":"********"}`:              withBody(`{"copy":"01234\/56789"}`, "X-API-Key", "01234/56789"),
		`{"token":"********…`:              withBody(`{"token":"` + long + `"}`),
		"<secret>********…":                withBody("<secret>" + long + "</secret>"),
		"<token>********…":                 withBody("<token><![CDATA[" + long + "]]></token>"),
		strings.Repeat("€", 159) + "…":     withBody(strings.Repeat("€", 20_000)),
	} {
		if got := Preview(r, message.CredentialsOf(r)); got != want {
			t.Errorf("got %.200q, want %q", got, want)
		}
	}
}

func BenchmarkMatchText(b *testing.B) {
	m := compile(b, adminapi.Filter{Text: "order-4711"})
	r := withBody("{"+strings.Repeat(`"Order": "Widget 12345678901", `, 33), "Content-Type", "application/json; charset=UTF-8")
	b.SetBytes(int64(len(r.Body)))
	b.ReportAllocs()
	for b.Loop() {
		m.Match(r)
	}
}
