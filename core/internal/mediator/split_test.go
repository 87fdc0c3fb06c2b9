package mediator_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

const (
	toBackend = `<call><endpoint><address uri="$BACKEND"/></endpoint></call>`
	joinXML   = `<aggregate><onComplete expression="//i"><respond/></onComplete></aggregate>`
	joinJSON  = `<aggregate><onComplete expression="json-eval($)"><respond/></onComplete></aggregate>`
	threeXML  = `<o><id>7</id><l><i>a</i><i>b</i><i>c</i></l></o>`
)

func iterate(attributes, mediators string) string {
	return `<iterate ` + attributes + `>` + target(mediators) + `</iterate>`
}

func TestIterateAndAggregateSplitAndJoin(t *testing.T) {
	run(t, "", map[string]change{
		"XML in its place": {iterate(`expression="//i" preservePayload="true" attachPath="//l"`, joinXML), xmlType, threeXML, xmlType, threeXML},
		"XML enclosed": {`<property name="e"><all xmlns=""/></property>` + iterate(`expression="//i"`, strings.Replace(joinXML, `<onComplete`, `<onComplete enclosingElementProperty="e"`, 1)),
			xmlType, threeXML, xmlType, `<all xmlns=""><i>a</i><i>b</i><i>c</i></all>`},
		"JSON": {iterate(`expression="json-eval($.l)"`, joinJSON), jsonType, `{"l":[{"a":1.50},2,"x"]}`, jsonType, `[{"a":1.50},2,"x"]`},
		"JSON in its place": {iterate(`expression="json-eval($.l)" preservePayload="true" attachPath="json-eval($.l)"`, joinJSON),
			jsonType, `{"id":7,"l":[1,2]}`, jsonType, `[{"id":7,"l":1},{"id":7,"l":2}]`},
		"JSON with no place to attach": {iterate(`expression="json-eval($.l)" preservePayload="true"`, joinJSON),
			jsonType, `{"id":7,"l":[1,2]}`, jsonType, `[1,2]`},
		"JSON merged": {iterate(`expression="json-eval($)"`, strings.Replace(joinJSON, `<onComplete`, `<onComplete aggregateElementType="child"`, 1)),
			jsonType, `[{"a":1},{"b":2}]`, jsonType, `{"a":1,"b":2}`},
		"nested, each by its id": {iterate(`id="out" expression="json-eval($)"`, iterate(`id="in" expression="json-eval($)"`,
			`<aggregate id="in"><onComplete expression="json-eval($)"><aggregate id="out"><onComplete expression="json-eval($)"><respond/></onComplete></aggregate></onComplete></aggregate>`)),
			jsonType, `[[1,2],[3],[4,5,6]]`, jsonType, `[[1,2],[3],[4,5,6]]`},
		"indented, with comments":  {iterate(`expression="//i" preservePayload="true"`, joinXML), xmlType, "<l>\n <i>a</i>\n <!-- b -->\n <i>b</i></l>", xmlType, `<l><i>a</i><i>b</i></l>`},
		"the parent goes on whole": {iterate(`expression="//i" continueParent="true"`, `<drop/>`), xmlType, threeXML, xmlType, threeXML},
		"text is no part":          {iterate(`expression="//i/text()"`, `<drop/>`), xmlType, threeXML, "fault", "must select elements"},
		"too many parts":           {iterate(`expression="json-eval($)"`, `<drop/>`), jsonType, `[` + strings.Repeat("0,", flow.MaxBranches) + `0]`, "fault", "more than 100000 branches"},
		"a dropped part": {iterate(`expression="//i"`, `<filter xpath="//i='b'"><then><drop/></then></filter>`+joinXML),
			xmlType, threeXML, "fault", "aggregate got 2 of 3 messages"},
	})
}

func TestAJoinKeepsTheOrderOfTheSplitAndFewBranchesRunAtOnce(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(iterate(`expression="json-eval($)"`, toBackend+joinJSON)))
	var running, most atomic.Int64
	bus.Handle(func(w http.ResponseWriter, r *http.Request) {
		most.Store(max(most.Load(), running.Add(1)))
		defer running.Add(-1)
		w.Header().Set("Content-Type", jsonType)
		_, _ = io.Copy(w, r.Body)
	})
	random := rand.New(rand.NewPCG(8, 0))
	for range 5 {
		items := make([]string, 1+random.IntN(400))
		for i := range items {
			items[i] = fmt.Sprintf(`{"n":%d}`, random.Int())
		}
		whole := "[" + strings.Join(items, ",") + "]"
		if got := bus.Post(jsonType, whole); got.Body != whole {
			t.Fatalf("%d parts came back as %d %.200s\n%.500s", len(items), got.Status, got.Body, bus.Log())
		}
	}
	if most.Load() > flow.MaxParallelBranches+1 {
		t.Errorf("%d branches ran at once", most.Load())
	}
}

// troubleWithB answers the parts a and c with themselves.
func troubleWithB(trouble http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if w.Header().Set("Content-Type", xmlType); strings.Contains(string(body), ">b<") {
			trouble(w, r)
			return
		}
		_, _ = w.Write(body)
	}
}

func TestASplitIsNoSuccessUnlessEveryPartWas(t *testing.T) {
	fails := func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, `<i>no</i>`)
	}
	resets := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	hangs := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	works := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `<i>b</i>`) }
	timed := strings.Replace(joinXML, `<onComplete`, `<completeCondition timeout="1"/><onComplete`, 1)
	for name, c := range map[string]struct {
		after   string
		trouble http.HandlerFunc
		status  int
		faults  bool
	}{
		"all work":             {joinXML, works, 200, false},
		"one fails":            {joinXML, fails, 503, true},
		"one resets":           {joinXML, resets, 500, true},
		"one resets, timed":    {timed, resets, 500, true},
		"one fails, unjoined":  {``, fails, 500, true},
		"one resets, unjoined": {``, resets, 500, true},
		// A caller is given what came in time, as in Synapse.
		"one hangs": {timed, hangs, 200, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bus := bustest.Start(t, `<sequence name="s">`+iterate(`expression="//i" preservePayload="true"`, toBackend+c.after)+`</sequence>`+bustest.Proxy(`<sequence key="s"/>`))
			bus.Handle(troubleWithB(c.trouble))
			if got := bus.Post(xmlType, threeXML); got.Status != c.status {
				t.Errorf("the caller got %d %s, want %d\n%s", got.Status, got.Body, c.status, bus.Log())
			}
			stored := &sdk.Record{ID: "1", Method: http.MethodPost, Headers: []sdk.Header{{Name: "Content-Type", Value: xmlType}}, Body: []byte(threeXML)}
			if fault := bus.Inject("s", stored).Failure; (fault != nil) != c.faults {
				t.Errorf("the stored message ended with the fault %v, want one: %v", fault, c.faults)
			}
		})
	}
}

func TestEachStoredPartHasItsOwnIDAndAFailedOneFailsTheRequest(t *testing.T) {
	bus := bustest.Start(t, `<messageStore name="s" class="durable"/>`+bustest.Proxy(iterate(`expression="//i"`, `<store messageStore="s"/>`)))
	status, ids := bus.Post(xmlType, threeXML).Status, map[string]bool{}
	for _, r := range bus.Stored("s") {
		ids[r.ID] = true
	}
	if status != 202 || len(ids) != 3 {
		t.Errorf("status %d with %d stored", status, len(ids))
	}
	if bus.Break("s", sdk.ErrFull); bus.Post(xmlType, threeXML).Status != 503 {
		t.Error("parts that were not stored were accepted")
	}
}

func TestForEachChangesEachMatchInItsPlace(t *testing.T) {
	each := func(attributes, mediators string) string {
		return `<foreach ` + attributes + `><sequence>` + mediators + `</sequence></foreach>`
	}
	const number = `<payloadFactory media-type="xml"><format><n xmlns="" at="$1">$2</n></format><args><arg expression="$ctx:FOREACH_COUNTER"/><arg expression="//i"/></args></payloadFactory>`
	const wrap = `<payloadFactory media-type="json"><format>{"v":$1}</format><args><arg evaluator="json" expression="$.n"/></args></payloadFactory>`
	const failOnB = `<filter xpath="//i='b'"><then><throwError type="B" errorMessage="not b"/></then></filter>`
	run(t, "", map[string]change{
		"XML":      {each(`expression="//i"`, number), xmlType, threeXML, xmlType, `<o><id>7</id><l><n xmlns="" at="0">a</n><n xmlns="" at="1">b</n><n xmlns="" at="2">c</n></l></o>`},
		"JSON":     {each(`expression="json-eval($.l)"`, wrap), jsonType, `{"l":[{"n":1},{"n":2}],"z":0}`, jsonType, `{"l":[{"v":1},{"v":2}],"z":0}`},
		"no match": {each(`expression="//none"`, number), xmlType, threeXML, xmlType, threeXML},
		"a fault":  {each(`expression="//i"`, failOnB+number), xmlType, threeXML, "fault", "not b"},
		"a fault that is borne": {each(`expression="//i" continueLoopOnFailure="true"`, failOnB+number),
			xmlType, threeXML, xmlType, `<o><id>7</id><l><n xmlns="" at="0">a</n><i>b</i><n xmlns="" at="2">c</n></l></o>`},
	})
	bus := bustest.Start(t, `<messageStore name="s" class="durable"/><sequence name="fault"><store messageStore="s"/></sequence>`+bustest.Proxy(each(`expression="//i"`, failOnB+number)))
	if bus.Post(xmlType, threeXML); len(bus.Stored("s")) != 1 || string(bus.Stored("s")[0].Body) != threeXML {
		t.Errorf("the fault sequence did not store the whole message: %v", bus.Stored("s"))
	}
}

func TestWhatFollowsASplitOrAJoinIsReached(t *testing.T) {
	const keep, skipB = `<store messageStore="s"/>`, `<filter xpath="//i='b'"><then><drop/></then></filter>`
	const each, inOrder = `expression="//i" preservePayload="true"`, `expression="//i" preservePayload="true" sequential="true"`
	join := func(condition, mediators string) string {
		return `<aggregate>` + condition + `<onComplete expression="//i">` + mediators + `</onComplete></aggregate>`
	}
	const timed = `<completeCondition timeout="1"/>`
	const failOnA = `<filter xpath="//i='a'"><then><throwError type="A" errorMessage="not a"/></then></filter>`
	for name, c := range map[string]struct {
		in, more, stored string
		status           int
	}{
		"an aggregate after the split": {in: iterate(each, toBackend) + join("", "") + keep, stored: "abc", status: 202},
		"and after a parent":           {in: iterate(each+` continueParent="true"`, `<log/>`) + join("", keep), stored: "abc", status: 202},
		"a reply goes on":              {in: `<filter xpath="true()"><then>` + iterate(inOrder, toBackend) + `</then></filter>` + keep, stored: "a b c", status: 202},
		"a request does not":           {in: iterate(inOrder, `<log/>`) + keep, status: 202},
		"nor beside its parent":        {in: iterate(inOrder+` continueParent="true"`, toBackend) + keep, stored: "abc", status: 202},
		"after a join of fewer":        {in: iterate(each, skipB+join(timed, `<log/>`)+keep), stored: "ac", status: 202},
		"a part after an idle time-out": {in: iterate(inOrder, skipB+`<filter xpath="//i='c'"><then><call><endpoint><address uri="$BACKEND/slow"/></endpoint></call></then></filter>`+
			`<property name="n" expression="1 + number(//i='c')"/>`+join(`<completeCondition timeout="1"><messageCount max="{$ctx:n}"/></completeCondition>`, keep)), stored: "a c", status: 202},
		"an answer hides no lost join": {in: iterate(each+` continueParent="true"`, skipB+join("", keep)) + `<respond/>`, status: 500},
		"a time-out frees the caller": {in: iterate(each, `<filter xpath="//i='b'"><then><call><endpoint><address uri="$BACKEND/never"/></endpoint></call></then></filter>`+
			join(timed, keep+`<respond/>`)), stored: "ac", status: 200},
		"a handler brings a part": {in: iterate(inOrder, `<sequence key="try"/>`), stored: "abc", status: 202,
			more: `<sequence name="try" onError="join">` + failOnA + `<sequence key="join"/></sequence><sequence name="join">` + join("", keep) + `</sequence>`},
		"to a join that goes nowhere": {in: iterate(inOrder, `<sequence key="try"/>`), status: 500,
			more: `<sequence name="try" onError="join">` + failOnA + `<sequence key="join"/></sequence><sequence name="join">` + join("", `<log/>`) + `</sequence>`},
		"one element is not the whole": {in: `<foreach expression="//i" sequence="try"/>`, stored: "a", status: 500,
			more: `<sequence name="try" onError="keep">` + failOnA + `</sequence><sequence name="keep">` + keep + `</sequence>`},
		"nor is one that is sent": {in: `<foreach expression="//i" sequence="send"/>`, status: 500,
			more: `<sequence name="send"><property name="OUT_ONLY" value="true"/><send><endpoint><address uri="$BACKEND"/></endpoint></send></sequence>`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bus := bustest.Start(t, `<messageStore name="s" class="durable"/>`+c.more+bustest.Proxy(c.in))
			bus.Handle(func(w http.ResponseWriter, r *http.Request) {
				switch w.Header().Set("Content-Type", xmlType); r.URL.Path {
				case "/slow":
					time.Sleep(1200 * time.Millisecond)
				case "/never":
					<-r.Context().Done()
				}
				_, _ = io.Copy(w, r.Body)
			})
			status := bus.Post(xmlType, `<l><i>a</i><i>b</i><i>c</i></l>`).Status
			var stored []string
			for _, r := range bus.Stored("s") {
				stored = append(stored, regexp.MustCompile(`<.*?>`).ReplaceAllString(string(r.Body), ""))
			}
			if status != c.status || strings.Join(stored, " ") != c.stored || strings.Contains(bus.Log(), "101504") {
				t.Errorf("got %d with %q stored, want %d with %q\n%s", status, stored, c.status, c.stored, bus.Log())
			}
		})
	}
	if _, findings := bustest.Load(bustest.Proxy(`<foreach expression="//i"><sequence><send/></sequence></foreach>`)); len(findings) != 1 || !strings.Contains(findings[0].Message, "use <call>") {
		t.Errorf("a send inside foreach: %v", findings)
	}
}
