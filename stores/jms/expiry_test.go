package jms_test

import (
	"testing"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/broker/brokertest"
)

func TestALeaseHasItsMessagesExpirationOverAMQP(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *brokertest.Broker{"RabbitMQ": brokertest.SharedRabbitMQ, "Qpid": brokertest.SharedQpid} {
		t.Run(name, func(t *testing.T) {
			broker := start(t)
			sender := openSink(t, broker.MessageBrokerURL(), withDestination(t, nil))
			consumer := consume(t, openSource(t, broker.MessageBrokerURL(), withDestination(t, nil)), false)
			earliest := time.Now().Add(time.Hour - time.Second)
			fill(t, sender, 0, 1, 0, sdk.Header{Name: "JMS_TIME_TO_LIVE", Value: "3600000"})
			fill(t, sender, 1, 2, 0)
			if got := firstLease(t, consumer).Expires; got.Before(earliest) || time.Until(got) > time.Hour {
				t.Errorf("a message for an hour expires at %v", got)
			}
			if got := firstLease(t, consumer).Expires; !got.IsZero() {
				t.Errorf("a message for good expires at %v", got)
			}
		})
	}
}
