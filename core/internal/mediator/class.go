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

func (c class) Mediate(ctx context.Context, m *flow.Context) (bool, error) {
	lent := &lent{m: m}
	if err := cmp.Or(c.mediator.Mediate(ctx, lent), lent.invalid); err != nil {
		// A fault sequence must not store what a failed call left half done.
		if lent.before != nil {
			*m.Message = *lent.before
		}
		return false, fmt.Errorf("class %s: %w", c.name, err)
	}
	if lent.responds {
		return false, m.Respond()
	}
	return !lent.stops, nil
}

// lent is a message as a plugin sees it, an [sdk.Message].
type lent struct {
	m *flow.Context
	// before is the message as it was, once it has been changed.
	before          *message.Message
	invalid         error
	stops, responds bool
}

func (l *lent) ID() string     { return l.m.ID }
func (l *lent) Method() string { return l.m.Method }
func (l *lent) To() string     { return l.m.Address("To") }

func (l *lent) Header(name string) string { return l.m.Header.Get(name) }

func (l *lent) HeaderNames() []string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(l.m.Header)), func(name string) bool { return !message.IsEndToEnd(name) })
	for i, name := range names {
		names[i] = message.Spell(name)
	}
	return names
}

func (l *lent) Property(name string) string {
	v, _ := l.m.Property(message.Default, name)
	return v.Text
}

func (l *lent) Axis2Property(name string) string {
	v, _ := expr.Axis2Property(l.m.Input, name)
	return v.Text
}

func (l *lent) Body() ([]byte, error) {
	_, body, err := l.m.Outgoing("")
	return body, err
}

func (l *lent) Text() (string, error) {
	out, body, err := l.m.Outgoing("")
	if err != nil {
		return "", err
	}
	text, err := new(payload.New(body, out.Header.Get("Content-Type"), out.Header.Get("Content-Encoding"), l.m.Replies.MaxBody())).UTF8()
	return string(text), err
}

func (l *lent) XPath(expression string, namespaces map[string]string) (string, error) {
	return query.XPath(&l.m.Payload, expression, namespaces)
}

func (l *lent) JSONPath(path string) (string, error) { return query.JSONPath(&l.m.Payload, path) }

func (l *lent) changing() *flow.Context {
	if l.before == nil {
		l.before = l.m.Message.Copy()
	}
	return l.m
}

func (l *lent) SetBody(body []byte, contentType string) {
	m := l.changing()
	if limit := m.Replies.MaxBody(); int64(len(body)) > limit {
		l.invalid = cmp.Or(l.invalid, fmt.Errorf("the new body is larger than --max-body, %s", units.Size(limit)))
		return
	}
	if strings.TrimSpace(contentType) != "" {
		m.RemoveProperty(message.Axis2, message.MessageType)
		m.SetHeader("Content-Type", contentType)
	}
	m.Replace(payload.OfText(payload.KindOf(m.Header.Get("Content-Type")), body))
}

func (l *lent) SetHeader(name, value string) {
	l.invalid = cmp.Or(l.invalid, l.changing().TrySetHeader(name, value))
}

func (l *lent) RemoveHeader(name string)            { l.changing().Header.Del(name) }
func (l *lent) SetProperty(name, value string)      { l.changing().SetText(message.Default, name, value) }
func (l *lent) RemoveProperty(name string)          { l.changing().RemoveProperty(message.Default, name) }
func (l *lent) SetAxis2Property(name, value string) { l.changing().SetText(message.Axis2, name, value) }
func (l *lent) Stop()                               { l.stops = true }

func (l *lent) Respond(status int) {
	if status < 200 || status > 599 {
		l.invalid = cmp.Or(l.invalid, fmt.Errorf("%d is no status from 200 to 599", status))
	}
	l.changing().SetStatus(status)
	l.responds = true
}
