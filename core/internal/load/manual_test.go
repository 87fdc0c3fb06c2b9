package load

import (
	"maps"
	"testing"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/test/manual"
)

func TestTheManualListsTheArtifactsThatRunAndThoseRefused(t *testing.T) {
	// A resource is a file of the registry, and no element that a user writes.
	elements := maps.Clone(builders)
	delete(elements, config.Resource)
	// The registry is built outside the table.
	manual.ListsExactly(t, manual.Runs, "Artifacts", elements, "registry")
	manual.ListsExactly(t, manual.Refused, "Artifacts", refused)
}
