//go:build wasip1

package sdk

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"
	"unsafe"

	"github.com/esb/esb/internal/wasmabi"
)

// A string crosses as its pointer and its length.

//go:wasmimport esb get
func hostGet(what uint32, argument string) int32

//go:wasmimport esb read
func hostRead(into *byte)

//go:wasmimport esb change
func hostChange(what uint32, name, value string)

//go:wasmimport esb reply
func hostReply(reply string)

// asString spares a copy of bytes that do not change while the string is in use.
func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// fetching keeps another goroutine's get from coming between a get and its read.
var fetching sync.Mutex

func fetch(what uint32, argument string) ([]byte, error) {
	fetching.Lock()
	var value []byte
	n := hostGet(what, argument)
	if size := max(n, ^n); size > 0 {
		value = make([]byte, size)
		hostRead(&value[0])
	}
	fetching.Unlock()
	if n < 0 {
		return nil, errors.New(asString(value))
	}
	return value, nil
}

// fetchParams drops errors that only a list not made by esb could give.
func fetchParams() Params {
	list, _ := fetch(wasmabi.GetParams, "")
	items, _ := wasmabi.Split(list)
	params, _ := wasmabi.Map(items)
	return params
}

// guestView is the message of the call in progress.
type guestView struct{ expired bool }

// use keeps a view that outlived its call from reaching another caller's message.
func (v *guestView) use() {
	if v.expired {
		panic("a message was used after the call that it was passed to had returned")
	}
}

func (v *guestView) ask(what uint32, argument string) (string, error) {
	v.use()
	value, err := fetch(what, argument)
	return asString(value), err
}

// text fetches a part that cannot fail.
func (v *guestView) text(what uint32, name string) string {
	value, _ := v.ask(what, name)
	return value
}

func (v *guestView) ID() string                       { return v.text(wasmabi.GetID, "") }
func (v *guestView) Method() string                   { return v.text(wasmabi.GetMethod, "") }
func (v *guestView) To() string                       { return v.text(wasmabi.GetTo, "") }
func (v *guestView) Header(name string) string        { return v.text(wasmabi.GetHeader, name) }
func (v *guestView) Property(name string) string      { return v.text(wasmabi.GetProperty, name) }
func (v *guestView) Axis2Property(name string) string { return v.text(wasmabi.GetAxis2Property, name) }

func (v *guestView) HeaderNames() []string {
	names, _ := wasmabi.Split([]byte(v.text(wasmabi.GetHeaderNames, "")))
	return names
}

func (v *guestView) Body() ([]byte, error) {
	v.use()
	return fetch(wasmabi.GetBody, "")
}

func (v *guestView) Text() (string, error)                { return v.ask(wasmabi.GetText, "") }
func (v *guestView) JSONPath(path string) (string, error) { return v.ask(wasmabi.GetJSONPath, path) }

func (v *guestView) XPath(expression string, namespaces map[string]string) (string, error) {
	return v.ask(wasmabi.GetXPath, asString(wasmabi.AppendMap(wasmabi.Append(nil, expression), namespaces)))
}

func (v *guestView) failures(action Action) int {
	n, _ := strconv.Atoi(v.text(wasmabi.GetFailures, string(action)))
	return n
}

// lastOutcome drops errors, since none of its parts can fail.
func (v *guestView) lastOutcome(status int, retryAfter time.Duration) Outcome {
	last := Outcome{
		Action:     Action(v.text(wasmabi.GetLastAction, "")),
		Code:       FailureCode(v.text(wasmabi.GetLastCode, "")),
		Status:     status,
		Error:      v.text(wasmabi.GetLastError, ""),
		RetryAfter: retryAfter,
	}
	last.Reply, _ = fetch(wasmabi.GetLastReply, "")
	list, _ := fetch(wasmabi.GetLastHeaders, "")
	items, _ := wasmabi.Split(list)
	if len(items) > 0 {
		last.Header = Headers{}
	}
	for pair := range slices.Chunk(items, 2) {
		last.Header[pair[0]] = append(last.Header[pair[0]], pair[1])
	}
	return last
}

type guestMessage struct{ guestView }

func (m *guestMessage) change(what uint32, name, value string) {
	m.use()
	hostChange(what, name, value)
}

func (m *guestMessage) SetBody(body []byte, contentType string) {
	m.change(wasmabi.SetBody, contentType, asString(body))
}

func (m *guestMessage) SetAxis2Property(name, value string) {
	m.change(wasmabi.SetAxis2Property, name, value)
}

func (m *guestMessage) SetHeader(name, value string)   { m.change(wasmabi.SetHeader, name, value) }
func (m *guestMessage) RemoveHeader(name string)       { m.change(wasmabi.RemoveHeader, name, "") }
func (m *guestMessage) SetProperty(name, value string) { m.change(wasmabi.SetProperty, name, value) }
func (m *guestMessage) RemoveProperty(name string)     { m.change(wasmabi.RemoveProperty, name, "") }
func (m *guestMessage) Stop()                          { m.change(wasmabi.Stop, "", "") }
func (m *guestMessage) Respond(status int)             { m.change(wasmabi.Respond, "", strconv.Itoa(status)) }
