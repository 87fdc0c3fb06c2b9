package mediator

import (
	"testing"

	"github.com/esb/esb/test/manual"
)

func TestTheManualListsTheMediatorsThatRunAndThoseRefused(t *testing.T) {
	manual.ListsExactly(t, manual.Runs, "Mediators", builders)
	manual.ListsExactly(t, manual.Refused, "Mediators", refused)
}
