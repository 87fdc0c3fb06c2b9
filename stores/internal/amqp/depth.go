package amqp

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/esb/esb/sdk"
)

const (
	// factsLast is how old the facts behind a warning may be.
	factsLast = 10 * time.Second
	// After stateTimeout, RabbitMQ answers for a quorum queue that it has no messages and no consumers.
	stateTimeout = 250 * time.Millisecond
)

func (l *link) Depth(ctx context.Context, subscribed bool) (depth sdk.Depth, err error) {
	err = l.call(ctx, func() error {
		own := 0
		if subscribed {
			own = l.subscriber.Load().consumersAtBroker()
		}
		asked := time.Now()
		q, err := l.state(l.channel)
		if err != nil {
			return err
		}
		unanswered := l.facts.mayBeQuorum() && q.Messages+q.Consumers == 0 && (subscribed || time.Since(asked) >= stateTimeout)
		depth.Messages = int64(q.Messages)
		depth.AtLeast = unanswered || q.Consumers > own && !l.CountsDelivered()
		depth.Warning, err = l.warning()
		return err
	})
	return depth, err
}

func (l *link) CountsDelivered() bool { return l.isQpid() }

func (l *link) warning() (string, error) {
	if f := l.facts; f.rabbitMQ && f.incomplete == nil && time.Since(f.at) > factsLast {
		fresh, err := l.inspect()
		if err != nil {
			return "", err
		}
		l.facts = fresh
	}
	var parts []string
	if refusal := l.refusal.Load(); refusal != nil {
		parts = append(parts, fmt.Sprintf("esb cannot consume: %v", *refusal))
	}
	if warning := l.facts.warning(); warning != "" {
		parts = append(parts, warning)
	}
	return strings.Join(parts, "; "), nil
}
