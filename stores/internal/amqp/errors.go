package amqp

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/sdk"
)

// The brokers give these facts only in the text of an error.
var (
	sizeLimitText  = regexp.MustCompile(`(?:larger than (?:configured )?max size|greater than allowed maximum of) (\d+)`)
	permissionText = regexp.MustCompile(`(configure|write|read) access to `)
)

const ackTimeoutText = "delivery acknowledgement on channel"

func isCode(err error, code int) bool {
	e, ok := errors.AsType[*amqp091.Error](err)
	return ok && e.Code == code
}

// reasonOf returns the broker's own words, or "" if the error is not the broker's.
func reasonOf(err error) string {
	if e, ok := errors.AsType[*amqp091.Error](err); ok {
		return e.Reason
	}
	return ""
}

// withAdvice adds what to grant or change to an error that the broker has just sent.
func withAdvice(err error) error {
	reason := reasonOf(err)
	permission := permissionText.FindStringSubmatch(reason)
	switch {
	case isCode(err, amqp091.AccessRefused) && permission != nil:
		return fmt.Errorf("%w; grant the user the %s permission on that name", err, permission[1])
	case strings.Contains(reason, ackTimeoutText):
		return fmt.Errorf("%w; raise the broker's consumer_timeout, or the consumer-timeout of the queue's policy", err)
	}
	return err
}

// explainEnd says why a connection or a channel has ended, and whether another may do better.
func explainEnd(err error) error {
	switch {
	case isCode(err, amqp091.PreconditionFailed) && !strings.Contains(reasonOf(err), ackTimeoutText):
		return fmt.Errorf("the broker refused: %s", reasonOf(err))
	case isCode(err, amqp091.ResourceError) && strings.Contains(reasonOf(err), "No route"):
		// So Qpid answers for a queue that rejects messages.
		return errQueueFull
	case isCode(err, amqp091.AccessRefused):
		return fmt.Errorf("%w: the broker refused: %w", sdk.ErrUnavailable, withAdvice(err))
	}
	return fmt.Errorf("%w: the connection to the broker ended: %w", sdk.ErrUnavailable, withAdvice(err))
}

// tooLarge returns nil unless the broker has refused a message for its size.
func (l *link) tooLarge(cause *amqp091.Error) error {
	found := sizeLimitText.FindStringSubmatch(cause.Reason)
	if found == nil {
		return nil
	}
	setting := "max_message_size"
	if l.isQpidOrMessageBroker() {
		setting = "qpid.max_message_size"
	}
	limit, _ := strconv.ParseInt(found[1], 10, 64) // It is only digits.
	return fmt.Errorf("%w, which is the broker's %s", &sdk.TooLargeError{Limit: limit}, setting)
}
