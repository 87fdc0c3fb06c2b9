package flow_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

const (
	// One message may have half of smallMemory.
	smallMemory = 16 << 20
	countItems  = `<property name="n" expression="count(//i)"/>`
	xmlType     = "application/xml"
)

func startSmall(t *testing.T, in, fault string) *bustest.Bus {
	t.Helper()
	bus := bustest.Start(t, stores+`<sequence name="in" onError="handler">`+in+`</sequence><sequence name="handler">`+fault+`</sequence>`+
		bustest.Proxy(`<sequence key="in"/>`))
	bus.Env.Memory = budget.NewAccount(smallMemory, bustest.MaxBody)
	return bus
}

// occupy has other work take so many sixteenths of the memory. Trees get up to 9, and replies 11.
func occupy(t *testing.T, bus *bustest.Bus, sixteenths int) (release func()) {
	t.Helper()
	var claims []*budget.Claim
	for range sixteenths {
		claim := bus.Env.Memory.NewClaim()
		claim.Favour()
		if err := claim.Take(smallMemory / 16); err != nil {
			t.Fatal(err)
		}
		claims = append(claims, claim)
	}
	release = sync.OnceFunc(func() {
		for _, claim := range claims {
			claim.Release()
		}
	})
	t.Cleanup(release)
	return release
}

func items(n int) string { return "<r>" + strings.Repeat("<i/>", n) + "</r>" }

func recordOf(body string) *sdk.Record {
	return &sdk.Record{ID: "A", Method: "POST", Headers: []sdk.Header{{Name: "Content-Type", Value: xmlType}}, Body: []byte(body)}
}

func TestNoHandlerGivesUpAMessageBecauseESBIsBusy(t *testing.T) {
	soap := `<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body><s:Fault>` + items(5000) + `</s:Fault></s:Body></s:Envelope>`
	for name, c := range map[string]struct{ in, fault string }{
		"a handler that drops":  {countItems + toOK, `<drop/>`},
		"a handler that stores": {countItems + toOK, toOK},
		"a loop that skips": {
			`<payloadFactory><format><one xmlns=""/></format></payloadFactory><foreach expression="//one" continueLoopOnFailure="true"><sequence>` +
				`<property name="p" expression="translate('` + strings.Repeat("x", 60_000) + `', 'x', 'y')"/>` +
				`<property name="p" expression="concat($ctx:p, $ctx:p, $ctx:p)"/></sequence></foreach>` + toOK, ``,
		},
		// Whether a body is a fault is asked in a way that takes an unreadable one for none.
		"a test that hides the error": {`<filter xpath="get-property('FAULT')"><then><drop/></then><else>` + toOK + `</else></filter>`, `<drop/>`},
	} {
		t.Run(name, func(t *testing.T) {
			bus := startSmall(t, c.in, c.fault)
			release := occupy(t, bus, 9)
			answer := bus.Post(xmlType, soap)
			if answer.Status != 503 || answer.Header.Get("Retry-After") == "" || !strings.Contains(answer.Body, "--max-memory") {
				t.Errorf("the caller got %d %q", answer.Status, answer.Body)
			}
			if f := bus.Inject("in", recordOf(soap)).Failure; f == nil || f.Shortage == nil || f.Shortage.HadEffect || f.Shortage.Needed == 0 {
				t.Errorf("the attempt's failure is %+v", f)
			}
			if n := len(bus.Stored("ok")); n != 0 {
				t.Errorf("%d messages were stored", n)
			}
			release()
			if answer := bus.Post(xmlType, soap); answer.Status != 202 {
				t.Errorf("once there was room, the caller got %d %q", answer.Status, answer.Body)
			}
		})
	}
}

func TestAMessageThatCanNeverFitIsAnOrdinaryFault(t *testing.T) {
	body := items(100_000)
	bus := startSmall(t, countItems, `<log level="full"/>`)
	if answer := bus.Post(xmlType, body); answer.Status != 413 || !strings.Contains(answer.Body, "--max-memory") {
		t.Errorf("the caller got %d %q", answer.Status, answer.Body)
	}
	if f := bus.Inject("in", recordOf(body)).Failure; f == nil || f.Shortage != nil || !strings.Contains(f.Error, "--max-memory") {
		t.Errorf("the attempt's failure is %+v", f)
	}
	bus = startSmall(t, countItems, toOK)
	if answer := bus.Post(xmlType, body); answer.Status != 202 || len(bus.Stored("ok")) != 1 {
		t.Errorf("with a handler that stores it, the caller got %d %q", answer.Status, answer.Body)
	}
}

func TestAFlowWhoseBackendHasAnsweredIsRefusedLast(t *testing.T) {
	bus := startSmall(t, `<filter xpath="$trp:Call"><then>`+callUp+`</then></filter>`+countItems+`<respond/>`, ``)
	body := items(5000)
	bus.Reply(200, xmlType, body)
	occupy(t, bus, 9)
	if answer := bus.Post(xmlType, body); answer.Status != 503 {
		t.Errorf("a request that needs a tree got %d", answer.Status)
	}
	if answer := bus.Post(xmlType, "<a/>", "Call", "yes"); answer.Status != 200 || answer.Body != body {
		t.Errorf("one whose reply needs the same got %d %.100q", answer.Status, answer.Body)
	}
}

func TestAShortageAfterAHandOffSaysSo(t *testing.T) {
	bus := startSmall(t, toOK+countItems, ``)
	occupy(t, bus, 11)
	if f := bus.Inject("in", recordOf(items(5000))).Failure; f == nil || f.Shortage == nil || !f.Shortage.HadEffect {
		t.Errorf("the attempt's failure is %+v", f)
	}
}

func TestAFlowThatNobodyWouldRepeatIsTriedAgain(t *testing.T) {
	bus := startSmall(t, `<property name="tries" scope="operation" expression="concat($operation:tries, 'x')"/>`+countItems+toOK, ``)
	release := occupy(t, bus, 9)
	go func() {
		for bus.Env.Memory.Stats().Busy < 2 {
			time.Sleep(time.Millisecond)
		}
		release()
	}()
	outcome := bus.Env.RunPatiently(t.Context(), flow.Start{Message: bus.Env.FromRecord(recordOf(items(5000))), Sequence: flow.Named("in")})
	defer outcome.Release()
	stored := bus.Stored("ok")
	if outcome.Fault != nil || len(stored) != 1 {
		t.Fatalf("%d messages are stored, and the fault is %v", len(stored), outcome.Fault)
	}
	for _, p := range stored[0].Properties {
		if p.Name == "tries" && p.Value != "x" {
			t.Errorf("the flow saw the properties of its earlier tries: %q", p.Value)
		}
	}
}

func allocated() int64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.TotalAlloc)
}

// Each of these small bodies would make its flow build more than 200 MB.
func TestWhatAFlowWouldBuildIsRefusedBeforeItIsBuilt(t *testing.T) {
	nested := func(inner string) string { return strings.Repeat("<a>.", 500) + inner + strings.Repeat("</a>", 500) }
	longText, manyElements := nested(strings.Repeat("x", 500_000)), nested(items(5000))
	long := strings.Repeat("k", 300_000)
	ones := strings.Repeat("1,", 2000) + "1"
	for name, c := range map[string]struct{ in, contentType, body string }{
		"a string value":       {`<property name="p" expression="//a"/>`, xmlType, longText},
		"a property of XML":    {`<property name="p" type="OM" expression="//a"/>`, xmlType, longText},
		"a switch":             {`<switch source="//a"><case regex="x"/></switch>`, xmlType, longText},
		"a logged value":       {`<log level="custom"><property name="p" expression="//a"/></log>`, xmlType, longText},
		"a comparison of sets": {`<filter xpath="//a = //a"><then/></filter>`, xmlType, longText},
		"a node-set":           {`<property name="p" expression="count(//i/following::i[position() > 1])"/>`, xmlType, items(5000)},
		"an argument":          {`<payloadFactory><format><b>$1</b></format><args><arg expression="//a"/></args></payloadFactory>`, xmlType, longText},
		"a new body":           {`<enrich><source xpath="//a"/><target type="body"/></enrich>`, xmlType, manyElements},
		"an insertion":         {`<enrich><source xpath="//a"/><target action="child" xpath="//r"/></enrich>`, xmlType, manyElements},
		"a fault's detail":     {`<makefault version="soap11"><code value="x"/><reason value="r"/><detail expression="//a"/></makefault>`, xmlType, manyElements},
		"a loop's results":     {`<foreach expression="//a"><sequence/></foreach>`, xmlType, manyElements},
		"an aggregate's parts": {
			`<iterate expression="//a" sequential="true"><target><sequence><aggregate><onComplete expression="$body/*"><drop/></onComplete></aggregate></sequence></target></iterate>`,
			xmlType, manyElements,
		},
		"a namespace on each match": {`<property name="p" expression="//*[not(*)]"/>`, xmlType, `<r xmlns="` + long + `">` + strings.Repeat("<i/>", 2000) + `</r>`},
		"a key on each item": {
			`<property name="messageType" scope="axis2" value="application/xml"/><respond/>`, jsonType, `{"` + long + `":[` + ones + `]}`,
		},
		"a copy for each place": {
			`<enrich><source xpath="json-eval($.a)"/><target xpath="json-eval($.b[*])"/></enrich>`, jsonType, `{"a":[` + ones + `],"b":[` + ones + `]}`,
		},
		"a text that doubles": {
			`<foreach expression="//i"><sequence><property name="p" expression="concat($ctx:p, $ctx:p, 'x')"/></sequence></foreach>`, xmlType, items(28),
		},
	} {
		t.Run(name, func(t *testing.T) {
			bus := startSmall(t, c.in, ``)
			before := allocated()
			answer := bus.Post(c.contentType, c.body)
			if answer.Status != http.StatusRequestEntityTooLarge || !strings.Contains(answer.Body, "--max-memory") {
				t.Errorf("the caller got %d %.200q", answer.Status, answer.Body)
			}
			if built := allocated() - before; built > 3*smallMemory {
				t.Errorf("%d MB were allocated", built>>20)
			}
		})
	}
}

func TestABodyThatUnpacksBeyondItsLimitGets413(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, "<a>"+strings.Repeat(" ", bustest.MaxBody)+"</a>") // a buffer takes all
	_ = w.Close()
	answer := startSmall(t, countItems, ``).Post(xmlType, packed.String(), "Content-Encoding", "gzip")
	if answer.Status != http.StatusRequestEntityTooLarge || !strings.Contains(answer.Body, "--max-body") {
		t.Errorf("the caller got %d %q", answer.Status, answer.Body)
	}
}

// Each of these flows builds several times what it may hold, but keeps little of it at once.
func TestWhatAFlowHasDroppedIsGivenBack(t *testing.T) {
	const (
		addOne    = `<enrich><source type="inline"><j xmlns=""/></source><target action="child" xpath="$body/*"/></enrich>`
		useWhole  = `<property name="p" expression="concat($ctx:whole, '.')"/>`
		saveWhole = `<property name="whole" expression="string(//text)"/>`
		shrink    = `<payloadFactory><format><i xmlns=""/></format></payloadFactory>`
	)
	withText := "<r><text>" + strings.Repeat("x", 100_000) + "</text>" + strings.Repeat("<i/>", 200) + "</r>"
	split := func(attributes, each string) string {
		return fmt.Sprintf(`<iterate expression="//i" %s><target><sequence>%s</sequence></target></iterate>`, attributes, each)
	}
	for name, c := range map[string]struct{ in, body string }{
		"many changes":         {strings.Repeat(addOne, 30), items(10_000)},
		"a loop's values":      {saveWhole + `<foreach expression="//i"><sequence>` + useWhole + `</sequence></foreach>`, withText},
		"a loop's replies":     {`<foreach expression="//i"><sequence>` + callUp + shrink + `</sequence></foreach>`, items(60)},
		"branches' values":     {saveWhole + split(`sequential="true"`, useWhole), withText},
		"branches' replies":    {split(``, callUp+shrink+`<aggregate><onComplete expression="$body/*"><drop/></onComplete></aggregate>`), items(30)},
		"branches' own copies": {split(`preservePayload="true" attachPath="$body/r"`, toOK), "<r>" + strings.Repeat("<j/>", 4000) + strings.Repeat("<i/>", 70) + "</r>"},
	} {
		t.Run(name, func(t *testing.T) {
			bus := startSmall(t, c.in, ``)
			bus.Reply(200, "text/plain", strings.Repeat("x", 400_000))
			if answer := bus.Post(xmlType, c.body); answer.Status != 202 {
				t.Errorf("the caller got %d %q", answer.Status, answer.Body)
			}
		})
	}
}
