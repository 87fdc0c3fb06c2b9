package sdktest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"mime"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
)

// Result is a message after a mediator.
type Result struct {
	sdk.Record
	// Stopped is set by Stop and by Respond.
	Stopped bool
	// Status is what the mediator responded with, or 0 if it did not respond.
	Status int
}

// Header returns the first value of a transport header, named in any letter case, or "".
func (r Result) Header(name string) string { return view.Of(&r.Record).Header(name) }

// Property returns a property of the default scope, or "".
func (r Result) Property(name string) string { return view.Of(&r.Record).Property(name) }

// Mediate runs a mediator on a copy of a record. As in esb, a change that is not valid fails the
// call, and a call that fails changes nothing: with an error, the result is the record as given.
//
// Params are as a user would write them; any that would stop esb from starting are an error.
func Mediate(plugin sdk.Plugin, params map[string]string, record sdk.Record) (Result, error) {
	unchanged := Result{Record: record}
	if plugin.Kind != sdk.KindMediator || plugin.NewMediator == nil {
		return unchanged, fmt.Errorf("plugin %q is no mediator: its Kind must be sdk.KindMediator, and NewMediator must be set", plugin.Name)
	}
	resolved, err := resolve(plugin, params)
	if err != nil {
		return unchanged, err
	}
	mediator, err := plugin.NewMediator(resolved)
	if err != nil {
		return unchanged, err
	}
	if closer, ok := mediator.(io.Closer); ok {
		defer closer.Close()
	}

	record.Headers, record.Properties, record.Body = slices.Clone(record.Headers), slices.Clone(record.Properties), slices.Clone(record.Body)
	m := &message{result: Result{Record: record}}
	m.reread()
	err = mediator.Mediate(context.Background(), m)
	if err = cmp.Or(err, m.invalid); err != nil {
		return unchanged, err
	}
	return m.result, nil
}

// message is an [sdk.Message] that changes a record.
type message struct {
	sdk.View
	result Result
	// invalid is the first change that was not valid.
	invalid error
}

// reread forgets the parsed body.
func (m *message) reread() { m.View = view.Of(&m.result.Record) }

func (m *message) refuse(format string, args ...any) {
	m.invalid = cmp.Or(m.invalid, fmt.Errorf(format, args...))
}

func (m *message) SetBody(body []byte, contentType string) {
	if strings.TrimSpace(contentType) != "" {
		m.remove("axis2", "messageType")
		m.SetHeader("Content-Type", contentType)
	} else if mediaType, params, err := mime.ParseMediaType(m.Header("Content-Type")); err == nil && !charset.IsUTF8(params["charset"]) {
		params["charset"] = "UTF-8"
		m.SetHeader("Content-Type", mime.FormatMediaType(mediaType, params))
	}
	m.RemoveHeader("Content-Encoding")
	m.result.Body = slices.Clone(body)
	m.reread()
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

func (m *message) SetHeader(name, value string) {
	if !httpguts.ValidHeaderFieldName(name) {
		m.refuse("%q is not a valid header name", name)
		return
	}
	m.RemoveHeader(name)
	m.result.Headers = append(m.result.Headers, sdk.Header{Name: name, Value: lineBreaks.Replace(value)})
}

func (m *message) RemoveHeader(name string) {
	m.result.Headers = slices.DeleteFunc(m.result.Headers, func(h sdk.Header) bool { return strings.EqualFold(h.Name, name) })
}

func (m *message) SetProperty(name, value string) { m.set("", name, value) }
func (m *message) RemoveProperty(name string)     { m.remove("", name) }

func (m *message) SetAxis2Property(name, value string) {
	if name == "HTTP_METHOD" {
		m.result.Method = value
	} else {
		m.set("axis2", name, value)
	}
}

func (m *message) set(scope, name, value string) {
	m.remove(scope, name)
	m.result.Properties = append(m.result.Properties, sdk.Property{Scope: scope, Name: name, Value: value})
}

func (m *message) remove(scope, name string) {
	m.result.Properties = slices.DeleteFunc(m.result.Properties, func(p sdk.Property) bool { return p.Scope == scope && p.Name == name })
}

func (m *message) Stop() { m.result.Stopped = true }

func (m *message) Respond(status int) {
	if status < 200 || status > 599 {
		m.refuse("%d is no status to respond with; use 200 to 599", status)
	}
	m.result.Stopped, m.result.Status = true, status
}
