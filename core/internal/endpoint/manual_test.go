package endpoint

import (
	"testing"

	"github.com/esb/esb/test/manual"
)

func TestTheManualListsTheEndpointsThatRunAndThoseRefused(t *testing.T) {
	manual.ListsExactly(t, manual.Runs, "Endpoints", kinds)
	manual.ListsExactly(t, manual.Refused, "Endpoints", refused)
	manual.Lists(t, manual.Refused, "Options", refusedOptions)
}
