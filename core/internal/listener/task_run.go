package listener

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// Repeat calls fire on the task's schedule, until that or ctx ends.
func (t *Task) Repeat(ctx context.Context, fire func()) {
	next := time.Now()
	for n := 0; n != t.count; n++ {
		if t.schedule != nil {
			if next = t.schedule.Next(time.Now()); next.IsZero() {
				return
			}
		}
		// A firing is a time on the wall clock, which may be set while a timer runs.
		for wait := time.Until(next); wait > 0 && ctx.Err() == nil; wait = time.Until(next) {
			select {
			case <-time.After(min(wait, time.Minute)):
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			return
		}
		fire()
		if t.interval > 0 {
			next = next.Add(time.Since(next).Truncate(t.interval) + t.interval)
		}
	}
}

// Inject runs one message, and logs a fault that nobody handles.
func (t *Task) Inject(ctx context.Context, env *flow.Env, services *Services) {
	m := env.NewMessage()
	ctx, span := env.Tracer.StartTask(ctx, t.Name, m.ID)
	defer span.End()
	start, err := t.start(env.Input(m), services)
	var fault *flow.Fault
	if err != nil {
		fault = flow.AsFault(err)
	} else {
		outcome := env.RunPatiently(ctx, start)
		defer outcome.Release()
		fault = outcome.Fault
	}
	if fault != nil {
		span.FailFlow(fault.Code, fault.At.String())
		env.Logger.Error("task failed", "task", t.Name, "id", m.ID, "at", fault.At, "code", fault.Code, "error", fault.Err, tracing.LogAttr(ctx))
	}
}

func (t *Task) start(m expr.Input, services *Services) (flow.Start, error) {
	if err := t.fill(m); err != nil {
		return flow.Start{}, err
	}
	if t.proxy != "" {
		return services.ToProxy(t.proxy, m.Message)
	}
	return services.ToSequence(t.sequence, m.Message), nil
}

func (t *Task) fill(m expr.Input) error {
	content := t.message
	if t.registryKey != "" {
		var found bool
		if content, found = m.Entries[t.registryKey]; !found {
			return fmt.Errorf("no local entry or registry resource %q", t.registryKey)
		}
	}
	m.Method = http.MethodPost
	kind := map[string]payload.Kind{"": payload.SOAP12, "soap12": payload.SOAP12, "soap11": payload.SOAP11, "pox": payload.XML, "get": payload.XML}[t.format]
	body := []byte(content.Text)
	switch elements := xmltree.Markup(content.Text); {
	case elements == nil && json.Valid(body):
		kind = payload.JSON
	case elements == nil:
		kind = payload.Text
	case payload.IsEnvelope(elements[0]):
		kind = payload.VersionOf(elements[0])
	case kind.IsSOAP():
		envelope := payload.NewEnvelope(kind)
		xmltree.Append(payload.Body(envelope), elements...)
		body = xmltree.Bytes(envelope)
	}
	if m.SetHeader("Content-Type", kind.MediaType()); kind == payload.SOAP11 {
		m.SetHeader("Soapaction", `""`)
	}
	m.Arrive(body)
	if t.to != "" {
		m.SetTo(t.to, false)
	}
	if t.action != "" {
		m.SetAction(t.action)
	}
	for name, value := range t.properties {
		m.SetProperty(message.Default, name, value)
	}
	if t.format != "get" {
		return nil
	}
	query, err := m.Payload.Write(payload.Form)
	m.Method = http.MethodGet
	m.SetText(message.Axis2, message.NoEntityBody, "true")
	if address := m.Address("To"); address != "" {
		m.SetTo(address+map[bool]string{false: "?", true: "&"}[strings.Contains(address, "?")]+string(query), false)
	} else {
		m.SetText(message.Axis2, message.Postfix, "?"+string(query))
	}
	return err
}
