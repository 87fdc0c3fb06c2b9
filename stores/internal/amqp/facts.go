package amqp

import (
	"fmt"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// The types of queue.
const (
	classic = "classic"
	quorum  = "quorum"
	stream  = "stream"
)

// defaultDeliveryLimit is that of a quorum queue from RabbitMQ 4.0 on.
const defaultDeliveryLimit = 20

// queueFacts is how a queue was declared. Policies do not show in it. The zero value is for a queue
// that is not inspected: a private one, or one on another broker than RabbitMQ.
type queueFacts struct {
	rabbitMQ, limitsByDefault bool
	at                        time.Time
	// kind is the type of queue, or empty if that is not known.
	kind                string
	durable, autoDelete bool
	args                amqp091.Table
	// incomplete is why esb could not find out all. Some of args are then only guesses.
	incomplete error
}

func (f *queueFacts) mayBeQuorum() bool { return f.kind == quorum || f.rabbitMQ && f.kind == "" }

// deliveryLimit returns how often the queue takes a message back before it drops it.
func (f *queueFacts) deliveryLimit() (limit int, limited bool) {
	n, given := f.args[argDeliveryLimit].(int64)
	switch {
	case !f.mayBeQuorum():
		return 0, false
	case !given, f.incomplete != nil && n < 0:
		return defaultDeliveryLimit, f.limitsByDefault
	}
	return int(max(n, 0)), n >= 0 || !f.limitsByDefault
}

// unlimited says how to declare a queue that has no delivery limit.
func (f *queueFacts) unlimited() string {
	if f.limitsByDefault {
		return "with x-delivery-limit -1"
	}
	return "without x-delivery-limit"
}

// warning says how the queue can lose confirmed messages and what to change, or is empty.
func (f *queueFacts) warning() string {
	var parts []string
	if hazards := f.hazards(); hazards != nil {
		parts = append(parts, "the queue can lose confirmed messages: "+strings.Join(hazards, "; "))
	}
	if f.incomplete != nil {
		parts = append(parts, fmt.Sprintf("esb cannot read all of the queue's arguments: %v", f.incomplete))
	}
	return strings.Join(parts, "; ")
}

func (f *queueFacts) hazards() (all []string) {
	add := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	if !f.rabbitMQ {
		return nil
	}
	if f.kind == stream {
		add("it is a stream, of which esb reads only what is written while it consumes (name a quorum queue instead)")
		return all
	}
	if f.kind == classic {
		add("it is a classic queue, which confirms a message before it is on the disk (drain and delete it, and declare a quorum queue %s, as esb does for a store)", f.unlimited())
	}
	if !f.durable {
		add("it is not durable, and goes when the broker restarts (declare it durable)")
	}
	if f.autoDelete {
		add("it is auto-delete, and goes with its last consumer (declare it without)")
	}
	overflow := f.args["x-overflow"]
	rejects := overflow == "reject-publish" || overflow == "reject-publish-dlx" && f.kind == classic
	for _, name := range []string{"x-max-length", "x-max-length-bytes"} {
		if limit, set := f.args[name]; set && !rejects {
			add("%s is %v, beyond which it drops the oldest (set x-overflow to reject-publish)", name, limit)
		}
	}
	if ms, set := f.args["x-message-ttl"]; set {
		add("x-message-ttl drops a message after %v ms (declare it without)", ms)
	}
	if ms, set := f.args["x-expires"]; set {
		add("x-expires deletes it after %v ms without use (declare it without)", ms)
	}
	if limit, limited := f.deliveryLimit(); limited && f.incomplete == nil {
		add("it drops a message after %d redeliveries, unless a policy says otherwise (declare it %s)", limit, f.unlimited())
	}
	return all
}
