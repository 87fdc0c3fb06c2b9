package openwire

import (
	"context"
	"regexp"
	"strings"
)

// IsArtemis says that the broker is ActiveMQ Artemis. It ignores Subscription.Exclusive, and numbers
// Message.Sequence anew for each consumer.
func (c *Conn) IsArtemis() bool { return c.artemis.Load() }

// Artemis greets with Classic's name and version, since it uses that one's library. But its id is a
// UUID, and its URL has a socket's address as Java prints it, with a slash before the number.
var (
	artemisID  = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
	artemisURL = regexp.MustCompile(`^tcp://[^/?]*/[^/]*:\d+$`)
)

// describesArtemis reads a BrokerInfo. One that cannot be read is not Artemis's.
func describesArtemis(info decoder) bool {
	info.object(typeBrokerID)
	id := info.string()
	url := info.string()
	return artemisID.MatchString(id) && artemisURL.MatchString(url)
}

// declare has Artemis make the queues that a send names, unless they exist. It gives no answer to a
// send whose queue the user may not make. And 2.19 looks only once for each connection, so it would
// confirm and drop what is sent to a queue that has since been deleted.
func (c *Conn) declare(ctx context.Context, to Destination) error {
	if !c.IsArtemis() || to.Topic {
		return nil
	}
	var commands []*command
	for name := range strings.SplitSeq(to.Name, ",") {
		name = strings.TrimPrefix(strings.TrimSpace(name), "queue://")
		if name == "" || strings.Contains(name, "://") {
			continue
		}
		e := c.command(typeDestinationInfo, true)
		c.connectionID(&e.encoder)
		e.destination(Destination{Name: name})
		e.zeros(1 + 8 + 1) // the operation "add", timeout, brokerPath
		commands = append(commands, e)
	}
	return c.call(ctx, commands...)
}

// consumerClientID is empty for Classic, which takes the connection's. Without it Artemis takes two
// clients' subscriptions of one name for the same. It also puts the connection's random id in the
// selector that stands for NoLocal, and so deletes the backlog at each connection.
func (c *Conn) consumerClientID(s Subscription) string {
	if c.IsArtemis() && !s.BareName {
		return c.clientID
	}
	return ""
}

// grant sets the prefetch on Artemis, which takes the number for how many more it may send, and
// adds one for each acknowledgement. With 0 it adds none, which is the only way to shrink a window.
func (s *Consumer) grant(ctx context.Context) error {
	if err := s.conn.acquire(ctx, s.acking); err != nil {
		return err
	}
	defer func() { <-s.acking }()
	s.mu.Lock()
	credit := max(s.prefetch-len(s.held), 0)
	s.withheld = credit == 0
	s.mu.Unlock()
	if credit > 0 {
		credit++ // It charges for a message after sending it, so perhaps after this.
	}
	return s.conn.call(ctx, s.control(credit))
}

func (s *Consumer) grantIfWithheld(ctx context.Context) error {
	s.mu.Lock()
	withheld := s.withheld
	s.mu.Unlock()
	if !withheld {
		return nil
	}
	return s.grant(ctx)
}
