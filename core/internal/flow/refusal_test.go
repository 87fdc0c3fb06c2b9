package flow_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

func post(status string) string {
	return `<call><endpoint><address uri="$BACKEND/` + status + `"/></endpoint></call>`
}

func get(status string) string {
	return `<call><endpoint><http method="get" uri-template="$BACKEND/` + status + `"/></endpoint></call>`
}

func forEachLine(mediators string) string {
	return `<foreach continueLoopOnFailure="true" expression="json-eval($.lines)"><sequence>` + mediators + `</sequence></foreach>`
}

// answerByPath makes the backend answer /404 with 404, and so on.
func answerByPath(bus *bustest.Bus) {
	bus.Handle(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Content-Type", jsonType)
		w.WriteHeader(status)
		fmt.Fprint(w, `{"from":"backend"}`)
	})
}

func TestWhatLetsAStoredMessageGoAfterAFailure(t *testing.T) {
	transform := wrapped("json", `{"no":"$1"}`, "json-eval($.id)")
	const skips = `<sequence name="try" onError="skip">` + callDown + `</sequence><sequence name="skip">` + handled + `</sequence>`
	for name, c := range map[string]struct {
		sequence, handler string
		noBody            bool
		want              string
	}{
		"a look-up, and a call":               {sequence: save + get("404") + restore + transform + post("200"), want: "delivered"},
		"a look-up, and calls in a loop":      {sequence: save + get("404") + restore + forEachLine(post("200")), want: "delivered"},
		"a look-up, and a loop with no call":  {sequence: save + get("404") + restore + forEachLine(`<log/>`), want: "failed"},
		"a DELETE with no body, and an alert": {sequence: `<property name="NO_ENTITY_BODY" scope="axis2" value="true"/>` + strings.Replace(get("503"), "get", "delete", 1) + notice + post("200"), want: "failed"},
		"a search, and the message":           {sequence: save + transform + post("404") + restore + post("200"), want: "delivered"},
		"transformed, and a second backend":   {sequence: transform + save + post("503") + restore + post("200"), want: "delivered"},
		"transformed, and an alert":           {sequence: transform + post("503") + jsonAlert + post("200"), want: "failed"},
		"refused, and alerts in a loop":       {sequence: save + post("503") + restore + forEachLine(notice+post("200")), want: "failed"},
		"no body, and an alert":               {sequence: get("503") + jsonAlert + post("200"), noBody: true, want: "failed"},
		"no body, and a second try":           {sequence: callDown, handler: get("200"), noBody: true, want: "delivered"},
		"an empty reply, and a GET":           {sequence: get("204") + callDown, handler: get("200"), want: "failed"},
		"an empty reply, and a POST":          {sequence: get("204") + callDown, handler: post("200"), want: "failed"},
		"ESB_HANDLED for an element":          {sequence: forEachLine(post("404") + handled), want: "dropped"},
		"ESB_HANDLED before a loop":           {sequence: handled + forEachLine(`<log/>`) + post("503"), want: "dropped"},
		"ESB_HANDLED, and the whole fails":    {sequence: forEachLine(`<sequence key="try"/>`) + post("503"), want: "failed"},
		"ESB_HANDLED, and the next fails": {
			sequence: forEachLine(`<filter source="json-eval($.sku)" regex="pot"><then>` + post("404") + handled + `</then><else>` + post("503") + `</else></filter>`),
			want:     "failed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			bus := bustest.Start(t, skips+`<sequence name="s" onError="h">`+c.sequence+`</sequence><sequence name="h">`+c.handler+`</sequence>`)
			answerByPath(bus)
			record := storedOrder()
			if c.noBody {
				record.Method, record.Body = http.MethodDelete, nil
			}
			result, got := bus.Inject("s", record), "delivered"
			if result.Failure != nil {
				got = "failed"
			} else if result.Dropped {
				got = "dropped"
			}
			if got != c.want {
				t.Errorf("the attempt is %s (%+v), want %s\n%s", got, result.Failure, c.want, bus.Log())
			}
		})
	}
}

func TestALoopsRepliesReplaceTheStatusOfALookUp(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(save+get("404")+restore+forEachLine(post("201"))+`<respond/>`))
	answerByPath(bus)
	if got := bus.Post(jsonType, order).Status; got != http.StatusCreated {
		t.Errorf("the caller got %d", got)
	}
}
