package jms

import (
	"crypto/rand"
	"errors"
	"testing"

	"github.com/esb/esb/stores/jms/internal/openwire"
	"github.com/esb/esb/test/broker/brokertest"
)

// Artemis often delivers before it answers a subscription, and the connection may break in between.
func TestAReaderEndsWhenAWornMessageCameToASubscriptionThatFailed(t *testing.T) {
	t.Parallel()
	s := &settings{destination: destination{name: rand.Text()}}
	conn, err := s.dial(t.Context(), address{hostPort: brokertest.SharedArtemis(t).Addr}, "")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	broken := errors.New("the connection broke")
	conn.Abort(broken)
	r := newReader(&openWire{settings: s, conn: conn}, 1, nil)
	r.arrive(&openwire.Message{ID: "worn", Redeliveries: wornAt})
	if err := r.adjust(t.Context()); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
