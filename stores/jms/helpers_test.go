package jms_test

import (
	"testing"

	"github.com/esb/esb/test/broker/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }
