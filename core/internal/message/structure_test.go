package message_test

import (
	"slices"
	"testing"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/sdk"
)

func storedProperties(t *testing.T, m *message.Message) []sdk.Property {
	t.Helper()
	r, err := m.Record("id", "")
	if err != nil {
		t.Fatal(err)
	}
	return r.Properties
}

func restored(properties ...sdk.Property) *message.Message {
	return message.FromRecord(&sdk.Record{Method: "POST", Properties: properties}, 1<<20)
}

func mark(value string) sdk.Property {
	return sdk.Property{Scope: "esb", Name: "structure", Value: value}
}

// The expected properties are the stored format. Do not change them: add a version.
func TestARecordSaysWhichPropertiesAreStructure(t *testing.T) {
	m := message.New(1 << 20)
	m.SetText(message.Default, "a", "plain")
	m.SetProperty(message.Default, "b", message.Written("<b/>").WithType(message.XMLType))
	want := []sdk.Property{{Name: "a", Value: "plain"}, {Name: "b", Type: "OM", Value: "<b/>"}}
	if got := storedProperties(t, m); !slices.Equal(got, want) {
		t.Errorf("with no STRING that looks like structure: %v", got)
	}
	m.SetText(message.Default, "c", "<c/>")
	want = append(want, sdk.Property{Name: "c", Value: "<c/>"})
	if got := storedProperties(t, m); !slices.Equal(got, append(want, mark(`{"version":1,"properties":[]}`))) {
		t.Errorf("with text that does: %v", got)
	}
	m.SetProperty(message.Default, "d", message.Written("[1]"))
	m.SetProperty(message.Operation, "c", message.Written("<c/>"))
	want = append(want, sdk.Property{Name: "d", Value: "[1]"}, sdk.Property{Scope: "operation", Name: "c", Value: "<c/>"},
		mark(`{"version":1,"properties":[":d","operation:c"]}`))
	if got := storedProperties(t, m); !slices.Equal(got, want) {
		t.Errorf("with structure: %v", got)
	}
	if got := storedProperties(t, restored(want...)); !slices.Equal(got, want) {
		t.Errorf("after a second store: %v", got)
	}
}

func TestAnUnfinishedTextKeepsItsPiecesThroughAStore(t *testing.T) {
	start, err := message.Concat(message.Written("<a>"), message.Plain("<b/>"), message.Written("<c/>"), message.Written("<d>"))
	if err != nil {
		t.Fatal(err)
	}
	m := message.New(1 << 20)
	m.SetProperty(message.Default, "p", start)
	p := sdk.Property{Name: "p", Value: "<a><b/><c/><d>"}
	want := []sdk.Property{p, mark(`{"version":1,"properties":[],"pieces":{":p":["w3","t4","s4","w3"]}}`)}
	if got := storedProperties(t, m); !slices.Equal(got, want) {
		t.Fatalf("got %v", got)
	}
	for pieces, want := range map[string]string{
		`"w3","t4","s4","w3"`: "<a>&lt;b/&gt;<c/><d></d></a>",
		// A mark that does not fit the text is passed over.
		`"w3"`: "", `"w15"`: "", `"w-1"`: "", `""`: "",
	} {
		start, _ = restored(p, mark(`{"version":1,"pieces":{":p":[`+pieces+`]}}`)).Property(message.Default, "p")
		whole, err := message.Concat(start, message.Written("</d></a>"))
		if isXML := whole.Kind() == message.XMLKind; err != nil || isXML != (want != "") || isXML && whole.Text != want {
			t.Errorf("%s: got %+v, %v", pieces, whole, err)
		}
	}
}

func TestAStoredPropertyIsWhatItWas(t *testing.T) {
	xml := sdk.Property{Name: "p", Value: "<a/>"}
	for name, c := range map[string]struct {
		properties []sdk.Property
		want       message.Kind
	}{
		"marked":                    {[]sdk.Property{xml, mark(`{"version":1,"properties":[":p"]}`)}, message.XMLKind},
		"not named in the mark":     {[]sdk.Property{xml, mark(`{"version":1,"properties":["axis2:p"]}`)}, message.TextKind},
		"a later version":           {[]sdk.Property{xml, mark(`{"version":2,"properties":[":p"]}`)}, message.TextKind},
		"a damaged mark":            {[]sdk.Property{xml, mark(`{`)}, message.TextKind},
		"the first release's XML":   {[]sdk.Property{xml}, message.XMLKind},
		"the first release's JSON":  {[]sdk.Property{{Name: "p", Value: ` {"a":1}`}}, message.JSONKind},
		"the first release's text":  {[]sdk.Property{{Name: "p", Value: `[a]`}}, message.TextKind},
		"a number":                  {[]sdk.Property{{Name: "p", Type: "LONG", Value: "1"}}, message.ScalarKind},
		"a producer's JMS property": {[]sdk.Property{{Name: "JMS_MSG_P_a b", Value: "<a/>"}}, message.TextKind},
		"a producer's Kafka key":    {[]sdk.Property{{Name: "key", Value: "<a/>"}, {Name: "partitionNo", Value: "0"}}, message.TextKind},
	} {
		if got, _ := restored(c.properties...).Property(message.Default, c.properties[0].Name); got.Kind() != c.want {
			t.Errorf("%s: the kind is %d, want %d", name, got.Kind(), c.want)
		}
	}
	field := sdk.Property{Scope: "axis2", Name: "rabbitmq.message.id", Value: "<a/>"}
	if got, _ := restored(field).Property(message.Axis2, field.Name); got.Kind() != message.TextKind {
		t.Errorf("a producer's AMQP field has the kind %d", got.Kind())
	}
}

func TestABusinessKeyOrAttemptsAreNotTakenForTheMark(t *testing.T) {
	xml := sdk.Property{Name: "p", Value: "<a/>"}
	for _, name := range []string{"track.key", "attempts", "failure-code"} {
		other := sdk.Property{Scope: "esb", Name: name, Value: `{"version":1,"properties":[]}`}
		for _, properties := range [][]sdk.Property{{xml, other}, {xml, other, mark(`{"version":1,"properties":[":p"]}`)}} {
			if got, _ := restored(properties...).Property(message.Default, "p"); got.Kind() != message.XMLKind {
				t.Errorf("in %v, the XML has the kind %d", properties, got.Kind())
			}
		}
	}
}

func TestAFlowCarriesWhatALaterReleaseStoredButNotWhyItWasParked(t *testing.T) {
	later := sdk.Property{Scope: "esb", Name: "from-later", Type: "LONG", Value: "1"}
	m := restored(sdk.Property{Scope: "esb", Name: "failure-code", Value: "x"}, later, sdk.Property{Scope: "esb", Name: "reply-sequence", Value: "s"})
	if got := storedProperties(t, m.Copy()); !slices.Equal(got, []sdk.Property{later}) {
		t.Errorf("got %v", got)
	}
}

func TestWrittenTextIsStillSyntaxAfterAStore(t *testing.T) {
	m := message.New(1 << 20)
	m.SetProperty(message.Default, "base", message.Written("/a/b/"))
	m.SetProperty(message.Default, "word", message.Written("plain"))
	m.SetProperty(message.Axis2, message.MessageType, message.Written("text/plain"))
	want := []sdk.Property{
		{Name: "base", Value: "/a/b/"}, {Name: "word", Value: "plain"}, {Scope: "axis2", Name: "messageType", Value: "text/plain"},
		mark(`{"version":1,"properties":[],"pieces":{":base":["w5"]}}`),
	}
	for _, m := range []*message.Message{m, restored(want...)} {
		if got := storedProperties(t, m); !slices.Equal(got, want) {
			t.Errorf("got %v", got)
		}
		base, _ := m.Property(message.Default, "base")
		path, _ := message.Concat(base, message.Plain("7/cancel"))
		if got, err := path.InURL(""); got != "/a/b/7%2Fcancel" {
			t.Errorf("the path is %q, %v", got, err)
		}
	}
}

func TestJSONThatIsKeptAsXMLKeepsItsTypesThroughAStore(t *testing.T) {
	asXML := func(text string) *message.Message {
		tree, err := payload.ParseJSON(nil, text)
		if err != nil {
			t.Fatal(err)
		}
		m := message.New(1 << 20)
		v := message.OfElements(payload.FromJSON(tree))
		m.SetProperty(message.Default, "om", v)
		m.SetProperty(message.Default, "string", v.WithType(""))
		return m
	}
	const notes = `["2 \"","3 eb"]`
	want := mark(`{"version":1,"properties":[":string"],"notes":{":om":` + notes + `,":string":` + notes + `}}`)
	if got := storedProperties(t, asXML(`{"a":"1","b":[]}`)); !slices.Contains(got, want) {
		t.Errorf("got %v", got)
	}
	for _, text := range []string{
		`{"zip":"12345","blank":"","none":null,"no":[],"empty":{},"one":["a"],"deep":[[],[{"n":"1"}]],"@id":"7","$":"1","zip":1}`,
		`[]`, `["1"]`, `"true"`,
	} {
		m := restored(storedProperties(t, restored(storedProperties(t, asXML(text))...))...)
		for _, name := range []string{"om", "string"} {
			v, _ := m.Property(message.Default, name)
			if got := payload.ToJSON(v.Elements()).String(); got != text {
				t.Errorf("%s: %s came back as %s", name, text, got)
			}
		}
	}
}
