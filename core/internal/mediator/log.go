package mediator

import (
	"context"
	"log/slog"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
)

var logCategories = map[string]slog.Level{
	"TRACE": slog.LevelDebug, "DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo,
	"WARN": slog.LevelWarn, "ERROR": slog.LevelError, "FATAL": slog.LevelError,
}

type log struct {
	level, separator string
	category         slog.Level
	properties       []string
}

func buildLog(_ *Builder, e *config.Element) flow.Mediator {
	l := log{
		level:     e.Attr("level").OneOf("simple", "simple", "full", "custom", "headers"),
		category:  logCategories[e.Attr("category").OneOf("INFO", "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL")],
		separator: ", ",
	}
	if l.level == "headers" {
		e.Attr("level").Unsupported(`level="headers" is not supported; use level="full"`)
	}
	if separator := e.Attr("separator"); separator.Raw != "" {
		l.separator = separator.Raw
	}
	for _, message := range e.Children("message") {
		message.Refuse(`write <property name="…" value="…"/>`)
	}
	for _, p := range e.Children("property") {
		l.properties = append(l.properties, p.Need("name").Trimmed()+" = "+literal(p).Raw)
	}
	return l
}

func (l log) Mediate(ctx context.Context, m *flow.Message) (bool, error) {
	if !m.Logger.Enabled(ctx, l.category) {
		return true, nil
	}
	var parts []string
	if l.level != "custom" {
		parts = summary(m)
	}
	parts = append(parts, l.properties...)
	if l.level == "full" {
		parts = append(parts, "Payload: "+string(m.Body()))
	}
	m.Logger.Log(ctx, l.category, strings.Join(parts, l.separator))
	return true, nil
}

func summary(m *flow.Message) []string {
	parts := []string{"To: " + m.To}
	add := func(label, value string) {
		if value != "" {
			parts = append(parts, label+": "+value)
		}
	}
	add("From", m.Text(flow.Addressing, "From"))
	add("WSAction", m.Action())
	add("SOAPAction", m.Action())
	add("ReplyTo", m.Text(flow.Addressing, "ReplyTo"))
	add("MessageID", "urn:uuid:"+m.ID)
	if m.Response {
		return append(parts, "Direction: response")
	}
	return append(parts, "Direction: request")
}
