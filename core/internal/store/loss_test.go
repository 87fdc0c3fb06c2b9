package store_test

import (
	"os"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/store"
)

// refuses fails unless a start is refused with the way out, and changes nothing.
func (s *site) refuses(naming string, stores ...string) {
	s.t.Helper()
	s.stop()
	before := s.snapshot()
	wantError(s.t, s.try(stores...), s.file(naming), "esb data salvage", s.file("accept-loss"))
	if after := s.snapshot(); after != before {
		s.t.Fatalf("the directory was\n%s\nand is\n%s", before, after)
	}
}

func TestEveryFlippedBitAndEveryCutOfTheCatalogueIsFound(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker url=a pin=1")
	s.park("orders")
	s.stop()
	whole := s.read("stores.json")
	for i := range len(whole) {
		damaged := []string{whole[:i]}
		for bit := range 8 {
			flipped := []byte(whole)
			flipped[i] ^= 1 << bit
			damaged = append(damaged, string(flipped))
		}
		for _, text := range damaged {
			if store.Decode([]byte(text)) == nil {
				t.Fatalf("this was taken for whole:\n%s", text)
			}
		}
	}
}

func TestADamagedCatalogueIsRefusedUntilTheLossIsAccepted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders badger", "old badger")
	s.fill("old", 2)
	s.stop()
	for _, text := range []string{
		strings.Replace(s.read("stores.json"), `"old"`, `"odd"`, 1),
		strings.Replace(s.read("stores.json"), `"format": 2`, `"format": 3`, 1),
		`{"format": 1, "stores": [{"name": "orders", "class": "../outside"}]}`,
	} {
		s.write("stores.json", text)
		s.refuses("stores.json", "orders badger", "added broker")
	}
	s.write("accept-loss", "")
	s.start("orders badger")
	s.lists("orders=0 [old=2]")
}

func TestANewerCatalogueIsRefusedEvenIfALossIsAccepted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start()
	newer, err := datadir.MarshalChecked(map[string]any{"format": 3, "stores": "of another shape"})
	check(t, err)
	s.write("stores.json", string(newer))
	s.write("accept-loss", "")
	wantError(t, s.try(), "format 3", "the release that wrote it")
}

func TestAMissingCatalogueIsRebuiltOnlyIfNothingIsLostWithIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders badger", "old badger", "volatile memory")
	s.fill("old", 2)
	s.park("orders")
	s.stop()
	whole := s.read("stores.json")
	check(t, os.Remove(s.file("stores.json")))
	s.start("orders badger")
	s.lists("orders=0 orders.failed=1 [old=2]")
	if s.read("stores.json") != whole || !strings.Contains(s.log(), "is rebuilt") {
		t.Errorf("it was\n%s\nand is\n%s\n%s", whole, s.read("stores.json"), s.log())
	}

	s.start("orders badger", "remote broker")
	s.stop()
	check(t, os.Remove(s.file("stores.json")))
	s.refuses("stores.json", "orders badger")
}

func TestALostFolderIsRefusedUntilTheLossIsAcceptedOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders badger")
	s.park("orders")
	s.stop()
	check(t, os.RemoveAll(s.file("stores")))
	s.refuses("stores/badger", "orders badger")
	s.refuses("stores/badger")
	check(t, os.MkdirAll(s.file("stores/badger/lost+found"), 0o700))
	s.refuses("stores/badger", "orders badger")
	s.write("stores.json", `{"format": 1, "stores": [{"name": "orders", "class": "badger"}]}`)
	s.refuses("stores/badger", "orders badger")

	s.write("accept-loss", "")
	s.start("orders badger")
	s.lists("orders=0")
	s.stop()
	check(t, os.RemoveAll(s.file("stores/badger")))
	s.refuses("stores/badger", "orders badger")
}

func TestTheFolderOfAClassWithNoStoreLeftMayBeRemoved(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders badger")
	s.reload()
	s.stop()
	check(t, os.RemoveAll(s.file("stores/badger")))
	s.start("orders badger")
}

func TestAReloadDoesNotOpenALostFolderAsANewOne(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders badger")
	check(t, os.Rename(s.file("stores/badger"), s.file("aside")))
	wantError(t, s.Refuses(t.Context(), s.config("orders badger max.messages=5")), s.file("stores/badger"))
	wantError(t, s.Change(t.Context(), s.config("orders badger", "added badger"), func() {}), s.file("stores/badger"))
	check(t, os.Rename(s.file("aside"), s.file("stores/badger")))
}

// A plugin that fails in OpenStore leaves what a kill at that point would.
func TestAFirstStartThatEndsBetweenAnyTwoWritesIsNoLoss(t *testing.T) {
	t.Parallel()
	for _, failing := range []string{"badger", "broker"} {
		s := newSite(t)
		working := s.classes[failing]
		broken := working
		broken.OpenStore = failToOpen
		s.classes[failing] = broken
		wantError(t, s.try("orders badger", "remote broker"), "broken")
		s.classes[failing] = working
		s.start("orders badger", "remote broker")
		s.lists("orders=0 remote=0")
	}
}

func TestAStartThatChangesNothingDoesNotWriteTheCatalogue(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("old broker", "orders broker url=a")
	s.fill("old", 1)
	before, err := os.Stat(s.file("stores.json"))
	check(t, err)
	// The link keeps the file's number from being used again.
	check(t, os.Link(s.file("stores.json"), s.file("link")))
	s.start("orders broker url=a")
	after, err := os.Stat(s.file("stores.json"))
	check(t, err)
	if !os.SameFile(before, after) {
		t.Error("stores.json was written")
	}
}

func TestABrokersStoreIsOpenedFromACatalogueOfFormat2(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker url=a")
	s.fill("orders", 2)
	s.park("orders")
	s.stop()
	pinned, err := os.ReadFile("testdata/stores-2.json")
	check(t, err)
	s.write("stores.json", string(pinned))
	s.start()
	s.lists("[locked=?] [orders=2] [orders.failed=1]")
	wantError(t, s.Unconfigured()[0].Err, "it needs pin")
}
