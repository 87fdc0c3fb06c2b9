package handler

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/query"
	"github.com/esb/esb/internal/units"
)

// maxChanges bounds the headers and properties that one call sets, in bytes.
const maxChanges = 64 << 10

var errNoBodyYet = errors.New("the body has not been read; esb will call the handler again with it")

// pluginCall is a request as a plugin sees it in one call, an [sdk.Message].
type pluginCall struct {
	// draft takes the changes, which count only if the caller is let in.
	draft  *message.Message
	memory *budget.Claim

	hasBody bool
	body    []byte
	// askedForBody makes the call void, since it had no body to give.
	askedForBody bool

	changed int
	stops   bool
	status  int
	invalid error
}

func newPluginCall(r *Request) *pluginCall {
	c := &pluginCall{draft: r.Message.Restart(), memory: r.Memory.Branch()}
	c.draft.ChargeTo(c.memory)
	c.draft.Method = r.Method
	c.draft.To = r.RequestURI
	c.draft.Header = r.Header.Clone()
	// Done later, this would let a caller name a header that the plugin has set, and have it removed.
	message.RemoveConnectionHeaders(c.draft.Header)
	delete(c.draft.Header, "Connection")
	c.draft.Header["Host"] = []string{r.Host}
	if r.Caller != "" {
		c.draft.SetText(message.Default, message.Caller, r.Caller)
	}
	return c
}

func (c *pluginCall) giveBody(body []byte) {
	c.hasBody = true
	c.body = body
	c.draft.Arrive(body)
}

func (c *pluginCall) needBody() error {
	if c.hasBody {
		return nil
	}
	c.askedForBody = true
	return errNoBodyYet
}

// MemoryHeld lets package wasm tell a message that can never fit from a server that is busy.
func (c *pluginCall) MemoryHeld() int64 { return c.memory.Held() + int64(len(c.body)) }

func (c *pluginCall) ID() string                { return c.draft.ID }
func (c *pluginCall) Method() string            { return c.draft.Method }
func (c *pluginCall) To() string                { return c.draft.To }
func (c *pluginCall) Header(name string) string { return c.draft.Header.Get(name) }

func (c *pluginCall) HeaderNames() []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(c.draft.Header)) {
		if message.IsEndToEnd(name) {
			names = append(names, message.Spell(name))
		}
	}
	return names
}

func (c *pluginCall) Property(name string) string {
	v, _ := c.draft.Property(message.Default, name)
	return v.Text
}

func (c *pluginCall) Axis2Property(name string) string {
	v, _ := expr.Axis2Property(expr.Input{Message: c.draft}, name)
	return v.Text
}

// Body is the bytes as they came, which is what a signature covers.
func (c *pluginCall) Body() ([]byte, error) { return c.body, c.needBody() }

func (c *pluginCall) Text() (string, error) {
	err := c.needBody()
	if err != nil {
		return "", err
	}
	text, err := new(c.draft.Read(c.body, c.draft.Header)).UTF8()
	if err == nil {
		err = c.memory.Take(int64(len(text)))
	}
	if err != nil {
		return "", err
	}
	return string(text), nil
}

func (c *pluginCall) XPath(expression string, namespaces map[string]string) (string, error) {
	err := c.needBody()
	if err != nil {
		return "", err
	}
	return query.XPath(&c.draft.Payload, expression, namespaces)
}

func (c *pluginCall) JSONPath(path string) (string, error) {
	err := c.needBody()
	if err != nil {
		return "", err
	}
	return query.JSONPath(&c.draft.Payload, path)
}

func (c *pluginCall) fail(err error) { c.invalid = cmp.Or(c.invalid, err) }

func (c *pluginCall) hasRoomFor(name, value string) bool {
	c.changed += len(name) + len(value) + 1
	if c.changed > maxChanges {
		c.fail(fmt.Errorf("a handler may set %s of headers and properties at most", units.Size(maxChanges)))
	}
	return c.changed <= maxChanges
}

func (c *pluginCall) SetHeader(name, value string) {
	if c.hasRoomFor(name, value) {
		c.fail(c.draft.TrySetHeader(name, value))
	}
}

func (c *pluginCall) SetProperty(name, value string) {
	if c.hasRoomFor(name, value) {
		c.draft.SetText(message.Default, name, value)
	}
}

func (c *pluginCall) RemoveHeader(name string)   { c.draft.Header.Del(name) }
func (c *pluginCall) RemoveProperty(name string) { c.draft.RemoveProperty(message.Default, name) }

func (c *pluginCall) SetBody([]byte, string) {
	c.fail(errors.New("a handler cannot set the body; do that with <class> in the inSequence"))
}

func (c *pluginCall) SetAxis2Property(name, value string) {
	if name != message.HTTPStatus {
		c.fail(fmt.Errorf("a handler cannot set %.100q in the scope axis2; do that with <class> in the inSequence", name))
		return
	}
	c.status, _ = strconv.Atoi(strings.TrimSpace(value)) // What is no status refuses with 403.
}

func (c *pluginCall) Stop() { c.stops = true }

func (c *pluginCall) Respond(status int) {
	c.status = status
	c.stops = true
}
