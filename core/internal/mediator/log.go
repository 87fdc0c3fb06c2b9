package mediator

import (
	"context"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

var logCategories = map[string]slog.Level{
	"TRACE": slog.LevelDebug, "DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo,
	"WARN": slog.LevelWarn, "ERROR": slog.LevelError, "FATAL": slog.LevelError,
}

type log struct {
	category               slog.Level
	separator              string
	summary, headers, body bool
	id                     bool
	message                string
	properties             []logProperty
}

type logProperty struct {
	name  string
	value *expr.Expr
	// secret is set if the property's name, or the name that its expression reads, is a credential's.
	secret bool
	// signature is set if it reads a signature, which an author who names it may see.
	signature bool
}

// plainReference matches an expression that only reads one thing, such as $trp:Cookie,
// get-property('token'), json-eval($.user.password) or //password/text(), and captures its name.
var plainReference = regexp.MustCompile(`^(?:\$[\w-]+:|get-property\(.*['"]|json-eval\(.*\.|[$/][^(]*/|/)([\w.:-]+)(?:['"]?\s*\)|/text\(\))?$`)

func buildLogProperty(e *config.Element) logProperty {
	name := e.Need("name").Trimmed()
	read := plainReference.FindStringSubmatch(e.Attr("expression").Trimmed())
	names := []string{name}
	if read != nil {
		names = append(names, read[1])
	}
	inQuery := strings.HasPrefix(e.Attr("expression").Trimmed(), "$url:")
	isSecret := func(name string) bool {
		return credential.IsName(name) && (inQuery || !credential.IsSignature(name))
	}
	return logProperty{
		name: name, value: expr.Of(e),
		secret: slices.ContainsFunc(names, isSecret), signature: read != nil && credential.IsSignature(read[1]),
	}
}

func buildLog(_ *Builder, e *config.Element) flow.Mediator {
	l := log{
		category:  logCategories[e.Attr("category").OneOf("INFO", "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL")],
		separator: ", ", id: e.Attr("logMessageID").Bool(false),
	}
	level := "simple"
	if text := e.ChildText("message"); text.Set {
		if level, l.message = "custom", text.Trimmed(); strings.Contains(l.message, "${") {
			text.Unsupported(`${…} expressions are not supported; write <property name="…" expression="…"/>`)
		}
	}
	level = e.Attr("level").OneOf(level, "simple", "full", "custom", "headers")
	l.summary, l.headers = level == "simple" || level == "full", level == "headers"
	l.body = e.Attr("logFullPayload").Bool(false) || level == "full"
	if separator := e.Attr("separator"); separator.Raw != "" {
		l.separator = separator.Raw
	}
	for _, p := range e.Children("property") {
		l.properties = append(l.properties, buildLogProperty(p))
	}
	return l
}

func (l log) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	if !mc.Env.Logger.Enabled(ctx, l.category) {
		return true, nil
	}
	parts, err := l.parts(mc)
	if err != nil {
		return false, err
	}
	mc.Env.Logger.Log(ctx, l.category, strings.Join(parts, l.separator))
	return true, nil
}

// logCopies is how often a text is copied on its way to the log: to mask, join and quote it.
const logCopies = 4

func (l log) parts(mc *flow.Context) (parts []string, err error) {
	known := credentialsOf(mc)
	if l.summary {
		parts = summary(mc, known)
	} else if l.id {
		parts = append(parts, "MessageID: "+mc.Address("MessageID"))
	}
	if l.message != "" {
		parts = append(parts, l.message)
	}
	if l.headers {
		envelope, err := mc.Payload.Envelope()
		if err != nil {
			return nil, err
		}
		if header := payload.Header(envelope); header != nil {
			for _, block := range header.ChildElements() {
				parts = append(parts, block.Tag+" : "+known.MaskValue(block.Tag, xmltree.OwnText(block)))
			}
		}
	}
	for _, p := range l.properties {
		value, err := p.value.Eval(mc.Input)
		if err != nil {
			return nil, err
		}
		text, err := value.Text()
		if err == nil {
			err = mc.Memory().Take(logCopies * int64(len(text)))
		}
		if err != nil {
			return nil, err
		}
		if p.signature {
			text = credential.Mask(text)
		} else {
			text = known.Mask(text)
		}
		// That a credential is missing is no secret, and is often what the author wants to know.
		if value.Null {
			text = "null"
		} else if p.secret && text != "" {
			text = credential.Masked
		}
		parts = append(parts, p.name+" = "+text)
	}
	if !l.body {
		return parts, nil
	}
	body, err := describeBody(&mc.Payload)
	if raw, own := mc.Payload.Raw(); err != nil && own && mc.Handling() {
		// A fault sequence that logs the body which did not parse must get on to its real work.
		body, err = "Payload: "+string(raw), nil
	}
	if err == nil {
		err = mc.Memory().Take(logCopies * int64(len(body)))
	}
	if err != nil {
		return nil, err
	}
	return append(parts, known.Mask(body)), nil
}

// credentialsOf returns those that a message carries in its query, its headers and its properties.
func credentialsOf(mc *flow.Context) *credential.Known {
	known := &credential.Known{}
	known.AddQuery(mc.To)
	for name, values := range mc.Header {
		for _, value := range values {
			known.Add(name, value)
		}
	}
	mc.EachProperty(func(name string, v message.Value) { known.Add(name, v.Text) })
	return known
}

func describeBody(p *payload.Payload) (string, error) {
	if p.Kind() == payload.JSON {
		if _, err := p.JSON(); err != nil {
			return "", err
		}
		text, err := p.UTF8()
		return "Payload: " + string(text), err
	}
	if raw, own := p.Raw(); own && (p.Kind() == payload.Binary || p.Kind() == payload.Form) && len(raw) > 0 {
		// Their XML views are base64 and escaped names, which nobody can read.
		return "Payload: " + string(raw), nil
	}
	envelope, err := p.Envelope()
	if err != nil {
		return "", err
	}
	text, err := xmltree.Write(p.Memory, envelope)
	return "Envelope: " + string(text), err
}

func summary(mc *flow.Context, known *credential.Known) []string {
	parts := []string{"To: " + known.Mask(mc.Address("To"))}
	add := func(label, value string) {
		if value != "" {
			parts = append(parts, label+": "+known.Mask(value))
		}
	}
	add("From", mc.Address("From"))
	add("WSAction", mc.Address("Action"))
	add("SOAPAction", mc.Action())
	add("ReplyTo", mc.Address("ReplyTo"))
	add("MessageID", mc.Address("MessageID"))
	if mc.Response {
		return append(parts, "Direction: response")
	}
	return append(parts, "Direction: request")
}
