// Package sdktest tests plugins against what package sdk promises for them.
//
// [TestStore] holds a message store to the contract in this process, and [TestStoreBinary] does
// the same for a built plugin, across the process boundary. [Mediate] and [Decide] run a mediator
// and a processor with no server, and [Open] gives them a built program or Wasm module.
package sdktest

import (
	"cmp"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

// StoreOptions fit the suite to a store. The zero value suits one that needs no parameters.
type StoreOptions struct {
	// Params returns the parameters of the store with a name, as a user would write them. Names
	// are new in each run, and a few hold spaces, slashes and letters beyond ASCII. The store must
	// be empty, keep one order over all its records, and have room for 64 MiB.
	Params func(name string) map[string]string
	// CommitsPrefix is for a store that, like Kafka, remembers only how far all is acknowledged.
	// It may repeat, after a Close, a record that was acknowledged ahead of an older one.
	CommitsPrefix bool
	// MaxBody is the largest body that is tried. The default is 9 MiB.
	MaxBody int
	// Timeout bounds each wait for something that must happen. The default is a minute.
	Timeout time.Duration
	// Quiet is how long the suite watches for something that must not. The default is 100 ms.
	Quiet time.Duration
	// Seed chooses the random operations. A failure prints it.
	Seed uint64
}

// TestStore runs the conformance suite, a subtest for each promise. The plugin's capabilities say
// which apply. It kills no process, so it cannot see whether a durable store really syncs.
//
//	func TestConformance(t *testing.T) {
//		sdktest.TestStore(t, plugin, sdktest.StoreOptions{})
//	}
func TestStore(t *testing.T, plugin sdk.Plugin, opts StoreOptions) {
	t.Helper()
	if plugin.Kind != sdk.KindStore || plugin.OpenStore == nil {
		t.Fatalf("plugin %q is no store: its Kind must be sdk.KindStore, and OpenStore must be set", plugin.Name)
	}
	for _, c := range storeCases {
		t.Run(c.name, func(t *testing.T) { c.run(newRig(t, plugin, opts)) })
	}
}

func (o StoreOptions) withDefaults() StoreOptions {
	o.MaxBody = cmp.Or(o.MaxBody, 9<<20)
	o.Timeout = cmp.Or(o.Timeout, time.Minute)
	o.Quiet = cmp.Or(o.Quiet, 100*time.Millisecond)
	if o.Params == nil {
		o.Params = func(string) map[string]string { return nil }
	}
	return o
}

var storeCases = []struct {
	name string
	run  func(*rig)
}{
	{"EveryFieldSurvives", everyFieldSurvives},
	{"BigBodiesSurvive", bigBodiesSurvive},
	{"OldestFirstWithinLimit", oldestFirstWithinLimit},
	{"BatchesEndAtMaxBatchBytes", batchesEndAtMaxBatchBytes},
	{"ReceiveWaitsForARecord", receiveWaitsForARecord},
	{"CancelledReceiveLeasesNothing", cancelledReceiveLeasesNothing},
	{"CloseEndsAWaitingReceive", closeEndsAWaitingReceive},
	{"ReleasedRecordsReturnToTheirPlaces", releasedRecordsReturnToTheirPlaces},
	{"CloseReleasesLeases", closeReleasesLeases},
	{"AcksOutOfOrderSurviveAReopen", acksOutOfOrderSurviveAReopen},
	{"ARecordIsLeasedToOneConsumer", aRecordIsLeasedToOneConsumer},
	{"CompetingConsumersGetEachRecordOnce", competingConsumersGetEachRecordOnce},
	{"ConcurrentAppendsKeepTheirOrder", concurrentAppendsKeepTheirOrder},
	{"StoresDoNotMix", storesDoNotMix},
	{"CountIncludesLeases", countIncludesLeases},
	{"BrowsePagesAndConsumesNothing", browsePagesAndConsumesNothing},
	{"FindReturnsTheOldest", findReturnsTheOldest},
	{"ARepeatIsNotStoredAndGetsTheFirstNote", aRepeatIsNotStoredAndGetsTheFirstNote},
	{"AnExportIsOfOneMomentAndImportsWhole", anExportIsOfOneMomentAndImportsWhole},
	{"CloseLeavesNoGoroutine", closeLeavesNoGoroutine},
	{"RandomOperationsMatchAModel", randomOperationsMatchAModel},
	{"SavedAttemptsStayWithTheRecord", savedAttemptsStayWithTheRecord},
	{"ADeferredRecordWaitsAndTheQueueGoesOn", aDeferredRecordWaitsAndTheQueueGoesOn},
	{"EveryFieldSurvivesADeferral", everyFieldSurvivesADeferral},
	{"TheLongestDueComesFirst", theLongestDueComesFirst},
	{"AWaitingReceiveGetsWhatBecomesDue", aWaitingReceiveGetsWhatBecomesDue},
	{"AKeyHoldsUpOnlyItself", aKeyHoldsUpOnlyItself},
	{"ARunKeepsItsKeysOrder", aRunKeepsItsKeysOrder},
	{"ARecordThatIsDeferredAgainKeepsItsKeyAndPlace", aRecordThatIsDeferredAgainKeepsItsKeyAndPlace},
	{"DeferredRecordsAreCountedShownAndFound", deferredRecordsAreCountedShownAndFound},
	{"AnOperatorTakesDeferredRecordsDueOrNot", anOperatorTakesDeferredRecordsDueOrNot},
	{"DeferredRecordsCountAgainstTheLimit", deferredRecordsCountAgainstTheLimit},
	{"AnExportKeepsWaitsKeysAndAttempts", anExportKeepsWaitsKeysAndAttempts},
	{"RandomDeferralsMatchAModel", randomDeferralsMatchAModel},
}
