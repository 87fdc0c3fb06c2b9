package amqp

import "time"

// shieldInterval is how long a message may be held before it is shielded.
const shieldInterval = 500 * time.Millisecond

// shield keeps RabbitMQ's consumer_timeout off the messages that a link holds, on a queue that others
// have declared. Before 4.3 the channel watches that time-out, and only over messages for which it has
// had no acknowledgement. So the link acknowledges them all, in a transaction that it never commits.
// The queue knows nothing of that, and takes them back if the channel closes.
//
// The shield is rolled back before every commit. A commit without that would lose messages. The
// time-out can strike in between: see retake.
type shield struct {
	raised bool
	// shieldedUpTo is the last serial that was delivered when it was raised, and shielded is how many
	// of those up to there are still held.
	shieldedUpTo uint64
	shielded     int
}

func (l *link) raiseShield() error {
	if !l.isRabbitMQ() || !l.olderThan(4, 3) {
		return nil
	}
	l.mu.Lock()
	covered := l.shieldedUpTo == l.lastSerial
	l.shieldedUpTo = l.lastSerial
	l.shielded = len(l.unacked)
	l.mu.Unlock()
	if l.shielded == 0 || l.raised && covered {
		return nil
	}
	l.raised = true
	return l.channel.Ack(0, true) // Tag 0 stands for all.
}

func (l *link) lowerShield() error {
	if !l.raised {
		return nil
	}
	if err := l.channel.TxRollback(); err != nil {
		return err
	}
	l.raised = false
	return nil
}

// restoreShield follows a commit at once, since a shielded message that is left may be overdue.
func (l *link) restoreShield(committed []*heldMessage) error {
	for _, held := range committed {
		if held.serial <= l.shieldedUpTo {
			l.shielded--
		}
	}
	if l.shielded <= 0 {
		return nil
	}
	l.raised = true
	return l.channel.Ack(0, true)
}
