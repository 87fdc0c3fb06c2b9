package amqp

import (
	"context"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// AMQP has no way to ask how a queue was declared. But RabbitMQ refuses a declaration that differs
// from the queue, and names the first difference. So esb declares, corrects that, and declares again.
var (
	inequivalentText = regexp.MustCompile(`inequivalent arg '([\w-]+)'`)
	currentText      = regexp.MustCompile(`(?s) but current is (?:none|the value '(.*)' of type '(\w+)'|'(.*)')$`)
	typeText         = regexp.MustCompile(`of queue type rabbit_(classic|quorum)_queue$|invalid_(stream)_offset`)
)

// maxCorrections is more than a queue has arguments.
const maxCorrections = 40

// Inspect logs how the queue can lose messages, if it exists. It declares nothing. A broker that is
// away is no matter, since Dial does the same.
func (c *Config) Inspect(ctx context.Context) {
	if c.Queue.Name == "" || c.Private {
		return
	}
	l, err := c.connectToAny(ctx)
	if err != nil {
		return
	}
	defer l.Close()
	l.queue = c.Queue.Name
	_ = l.call(ctx, func() error {
		if !l.isRabbitMQ() || l.findQueue() != nil {
			return nil
		}
		_, err := l.inspect()
		return err
	})
}

// inspect finds out what an existing queue is, and logs a warning that is new.
func (l *link) inspect() (*queueFacts, error) {
	if !l.isRabbitMQ() {
		return new(queueFacts), nil
	}
	f := &queueFacts{rabbitMQ: true, durable: true, args: l.ownArguments(), at: time.Now(), limitsByDefault: !l.olderThan(4, 0)}
	// The broker logs each wrong guess as an error, so the last answer comes first.
	if last := l.inspected.Load(); last != nil && last.incomplete == nil {
		f.durable = last.durable
		f.autoDelete = last.autoDelete
		f.args = maps.Clone(last.args)
	}
	f.incomplete = l.compare(f)
	if l.conn.IsClosed() {
		return nil, amqp091.ErrClosed
	}
	f.kind, _ = f.args[argType].(string)
	if f.incomplete != nil {
		f.kind = l.findKind()
	}
	last := l.inspected.Swap(f)
	if warning := f.warning(); warning != "" && (last == nil || last.warning() != warning) {
		l.Logger.Warn(warning, "queue", l.queue)
	}
	return f, nil
}

// compare corrects f until the broker agrees with it.
func (l *link) compare(f *queueFacts) (err error) {
	for range maxCorrections {
		args := maps.Clone(f.args)
		// This is compared only on a stream, and no type of queue can be made with it. So a queue that
		// was deleted a moment ago is not made again.
		args["x-max-age"] = "invalid"
		err = l.try(func(c *amqp091.Channel) error {
			_, err := c.QueueDeclare(l.queue, f.durable, f.autoDelete, false, false, args)
			return err
		})
		if err == nil || !f.correct(reasonOf(err)) {
			return err
		}
		if f.args[argType] == stream {
			return nil
		}
	}
	return err
}

// correct takes in the difference that the broker has named, and reports whether there was one to take.
func (f *queueFacts) correct(reason string) bool {
	difference := inequivalentText.FindStringSubmatch(reason)
	if difference == nil {
		return false
	}
	name := difference[1]
	// The broker cuts its text at 255 bytes, so after a long queue name the value is missing.
	current := currentText.FindStringSubmatch(reason)
	switch {
	case name == "durable":
		f.durable = !f.durable
	case name == "auto_delete":
		f.autoDelete = !f.autoDelete
	case name == "x-max-age":
		f.args[argType] = stream
	case name == argType && (current == nil || strings.HasSuffix(reason, " none")):
		if f.args[argType] == classic {
			return false
		}
		f.args[argType] = classic
	case current == nil:
		return false
	case strings.HasSuffix(reason, " none"):
		delete(f.args, name)
	default:
		f.args[name] = parseArgument(current[1]+current[3], current[2], f.args[name])
	}
	return true
}

// parseArgument gives a value the type that the broker has named, or else that of the wrong guess.
func parseArgument(text, kind string, guess any) any {
	_, guessedText := guess.(string)
	if kind == "longstr" || kind == "" && guessedText {
		return text
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if truth, err := strconv.ParseBool(text); err == nil {
		return truth
	}
	return text
}

// findKind needs only the read permission. Every type of queue refuses this consumer, in words of its own.
func (l *link) findKind() string {
	err := l.try(func(c *amqp091.Channel) error {
		_, err := c.Consume(l.queue, "", false, false, false, false, amqp091.Table{"x-stream-offset": true})
		return err
	})
	found := typeText.FindStringSubmatch(reasonOf(err))
	if found == nil {
		return ""
	}
	return found[1] + found[2]
}
