// Package view shows a stored record to a processor.
package view

import (
	"cmp"
	"strings"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/query"
	"github.com/esb/esb/sdk"
)

// defaultMaxBody bounds what a compressed body unpacks to where no server says otherwise.
const defaultMaxBody = 32 << 20

// Record is an [sdk.View]. One goroutine uses it at a time.
type Record struct {
	*sdk.Record
	// MaxBody is what a compressed body may unpack to.
	MaxBody int64
	// Memory is charged for looking into the body. It may be nil.
	Memory *budget.Claim
	body   *payload.Payload
}

// Of returns a view of a record.
func Of(r *sdk.Record) *Record { return &Record{Record: r} }

// MemoryHeld lets package wasm tell a message that can never fit from a server that is busy.
func (v *Record) MemoryHeld() int64 { return v.Memory.Held() }

func (v *Record) ID() string            { return v.Record.ID }
func (v *Record) Method() string        { return v.Record.Method }
func (v *Record) To() string            { return v.Record.To }
func (v *Record) Body() ([]byte, error) { return v.Record.Body, nil }

func (v *Record) Header(name string) string {
	for _, h := range v.Headers {
		if strings.EqualFold(h.Name, name) {
			return h.Value
		}
	}
	return ""
}

func (v *Record) HeaderNames() []string {
	var names []string
	seen := map[string]bool{}
	for _, h := range v.Headers {
		if key := strings.ToLower(h.Name); !seen[key] {
			seen[key] = true
			names = append(names, h.Name)
		}
	}
	return names
}

func (v *Record) Property(name string) string { return v.property("", name) }
func (v *Record) Axis2Property(name string) string {
	if name == "HTTP_METHOD" {
		return v.Record.Method
	}
	return v.property("axis2", name)
}

func (v *Record) property(scope, name string) string {
	for _, p := range v.Properties {
		if p.Scope == scope && p.Name == name {
			return p.Value
		}
	}
	return ""
}

func (v *Record) Text() (string, error) {
	text, err := v.payload().UTF8()
	return string(text), err
}

func (v *Record) XPath(expression string, namespaces map[string]string) (string, error) {
	return query.XPath(v.payload(), expression, namespaces)
}

func (v *Record) JSONPath(path string) (string, error) { return query.JSONPath(v.payload(), path) }

func (v *Record) payload() *payload.Payload {
	if v.body == nil {
		v.body = new(payload.New(v.Record.Body, v.Header("Content-Type"), v.Header("Content-Encoding"), cmp.Or(v.MaxBody, defaultMaxBody)))
		v.body.Memory = v.Memory
	}
	return v.body
}
