package mediator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/query"
	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/sdk"
)

// class runs a plugin's mediator.
type class struct {
	name     string
	mediator sdk.Mediator
}

func buildClass(b *Builder, e *config.Element) flow.Mediator {
	return class{name: e.Attr("name").Trimmed(), mediator: b.NewClass(e)}
}

func (c class) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	lent := &lent{mc: mc}
	if err := cmp.Or(c.mediator.Mediate(ctx, lent), lent.invalid); err != nil {
		// A fault sequence must not store what a failed call left half done.
		if lent.before != nil {
			*mc.Message = *lent.before
		}
		return false, fmt.Errorf("class %s: %w", c.name, err)
	}
	for name, value := range lent.rollbacks {
		mc.SetText(message.Default, name, value)
	}
	switch {
	case lent.responds:
		return false, mc.Respond()
	case lent.stops:
		mc.Stop()
		return false, nil
	}
	return true, nil
}

// lent is a message as a plugin sees it, an [sdk.Message].
type lent struct {
	mc *flow.Context
	// before is the message as it was, once it has been changed.
	before          *message.Message
	invalid         error
	stops, responds bool
	// rollbacks are the properties that ask for the message again. Other branches would see those
	// at once, so they are set only when the call has succeeded.
	rollbacks map[string]string
}

// set sets a property. A rollback property is the same in both scopes that a plugin can write.
func (l *lent) set(scope message.Scope, name, value string) {
	l.charge(len(name) + len(value))
	if !message.IsRollback(scope, name) {
		l.changing().SetProperty(scope, name, message.Plain(value))
		return
	}
	if l.rollbacks == nil {
		l.rollbacks = map[string]string{}
	}
	l.rollbacks[name] = value
}

// charge counts bytes that the plugin has given. If there is no room for them, the call fails.
func (l *lent) charge(bytes int) { l.invalid = cmp.Or(l.invalid, l.mc.Memory().Take(int64(bytes))) }

// MemoryHeld lets package wasm tell a message that can never fit from a server that is busy.
func (l *lent) MemoryHeld() int64 { return l.mc.Memory().Held() }

func (l *lent) ID() string     { return l.mc.ID }
func (l *lent) Method() string { return l.mc.Method }
func (l *lent) To() string     { return l.mc.Address("To") }

func (l *lent) Header(name string) string { return l.mc.Header.Get(name) }

func (l *lent) HeaderNames() []string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(l.mc.Header)), func(name string) bool { return !message.IsEndToEnd(name) })
	for i, name := range names {
		names[i] = message.Spell(name)
	}
	return names
}

func (l *lent) Property(name string) string {
	if value, held := l.rollbacks[name]; held {
		return value
	}
	v, _ := l.mc.Property(message.Default, name)
	return v.Text
}

func (l *lent) Axis2Property(name string) string {
	if value, held := l.rollbacks[name]; held {
		return value
	}
	v, _ := expr.Axis2Property(l.mc.Input, name)
	return v.Text
}

func (l *lent) Body() ([]byte, error) {
	_, body, err := l.mc.Outgoing("")
	return body, err
}

func (l *lent) Text() (string, error) {
	out, body, err := l.mc.Outgoing("")
	if err != nil {
		return "", err
	}
	text, err := new(l.mc.Read(body, out.Header)).UTF8()
	if err == nil {
		err = l.mc.Memory().Take(int64(len(text)))
	}
	if err != nil {
		return "", err
	}
	return string(text), nil
}

func (l *lent) XPath(expression string, namespaces map[string]string) (string, error) {
	return query.XPath(&l.mc.Payload, expression, namespaces)
}

func (l *lent) JSONPath(path string) (string, error) { return query.JSONPath(&l.mc.Payload, path) }

func (l *lent) changing() *flow.Context {
	if l.before == nil {
		l.before = l.mc.Message.Copy()
	}
	return l.mc
}

func (l *lent) SetBody(body []byte, contentType string) {
	mc := l.changing()
	if limit := mc.MaxBody; int64(len(body)) > limit {
		l.invalid = cmp.Or(l.invalid, fmt.Errorf("the new body is larger than --max-body, %s", units.Size(limit)))
		return
	}
	l.charge(len(body))
	if strings.TrimSpace(contentType) != "" {
		mc.RemoveProperty(message.Axis2, message.MessageType)
		mc.SetHeader("Content-Type", contentType)
	}
	mc.Replace(payload.OfText(payload.KindOf(mc.Header.Get("Content-Type")), body))
}

func (l *lent) SetHeader(name, value string) {
	l.charge(len(name) + len(value))
	l.invalid = cmp.Or(l.invalid, l.changing().TrySetHeader(name, value))
}

func (l *lent) RemoveHeader(name string)            { l.changing().Header.Del(name) }
func (l *lent) SetProperty(name, value string)      { l.set(message.Default, name, value) }
func (l *lent) SetAxis2Property(name, value string) { l.set(message.Axis2, name, value) }
func (l *lent) Stop()                               { l.stops = true }

func (l *lent) RemoveProperty(name string) {
	if message.IsRollback(message.Default, name) {
		l.set(message.Default, name, "")
		return
	}
	l.changing().RemoveProperty(message.Default, name)
}

func (l *lent) Respond(status int) {
	if status < 200 || status > 599 {
		l.invalid = cmp.Or(l.invalid, fmt.Errorf("%d is no status from 200 to 599", status))
	}
	l.changing().SetProperty(message.Axis2, message.HTTPStatus, message.Integer(status))
	l.responds = true
}
