package listener

import (
	"testing"

	"github.com/esb/esb/test/manual"
)

func TestTheManualListsTheRefusedOptionsOfAProxy(t *testing.T) {
	manual.Lists(t, manual.Refused, "Options", refusedInProxy)
}
