package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

const deployedProxy = `<proxy name="Deployed"><target><inSequence><store messageStore="orders"/></inSequence></target></proxy>`

// startFilled runs a bus with the messages A and B, an idempotency key, a paused processor and a deployment.
func startFilled(t *testing.T, shop *backend) *bus {
	t.Helper()
	b := startBus(t, store("orders", "badger", "idempotency.key=$trp:Key"), intake, forwarder(shop))
	b.control("deliver", "pause")
	b.write("deployed.xml", deployedProxy, 0o600)
	b.ask("deploy", "deployed.xml")
	b.request(http.StatusAccepted, http.MethodPost, ordersPath, "A", "Key", "a")
	b.post("B")
	return b
}

func (b *bus) path(name string) string { return filepath.Join(b.Dir, name) }

// digests maps each file and folder under a folder to its mode and content.
func (b *bus) digests(folder string) map[string]string {
	b.t.Helper()
	all := map[string]string{}
	check(b.t, filepath.WalkDir(b.path(folder), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		all[path] = entry.Type().String()
		if entry.IsDir() {
			return nil
		}
		content, err := os.ReadFile(path)
		all[path] += fmt.Sprintf(" %x", sha256.Sum256(content))
		return err
	}))
	return all
}

func (b *bus) wantUnchanged(folder string, before map[string]string) {
	b.t.Helper()
	if after := b.digests(folder); !maps.Equal(before, after) {
		b.t.Errorf("%s was\n%v, and is\n%v", folder, before, after)
	}
}

func (b *bus) wantAbsent(pattern string) {
	b.t.Helper()
	if found, _ := filepath.Glob(b.path(pattern)); found != nil {
		b.t.Errorf("%q is left", found)
	}
}

func TestABackupOfARunningServerRestoresItsMessagesKeysStatesAndDeployments(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, nil)
	b := startFilled(t, shop)
	contains(t, b.run(0, "data", "backup", "esb.backup").Stdout, "backed up 2 messages")
	if info, err := os.Stat(b.path("esb.backup")); err != nil || info.Mode() != 0o600 {
		t.Errorf("the backup is %v, %v", info, err)
	}
	contains(t, b.run(1, "data", "salvage", "--to", "salvaged").Stderr, "stop that one first")
	b.post("after the backup")
	b.kill()

	contains(t, b.run(2, "data", "restore", "esb.backup").Stderr, "is not empty")
	whole := readFile(t, b.path("esb.backup"))
	b.write("cut.backup", whole[:len(whole)-1], 0o600)
	contains(t, b.run(1, "data", "restore", "cut.backup", "--data", "restored").Stderr, "cut.backup is cut short")
	b.wantAbsent("*restored*")

	b.run(0, "data", "restore", "esb.backup", "--data", "restored")
	b.start("--data", "restored")
	b.awaitState("deliver", "paused")
	b.request(http.StatusAccepted, http.MethodPost, ordersPath, "A", "Key", "a")
	b.request(http.StatusAccepted, http.MethodPost, "/services/Deployed", "C")
	b.control("deliver", "activate")
	shop.awaitBodies("A", "B", "C")
}

func TestACheckListsAnOldStoreOnlyWhileItHoldsMessages(t *testing.T) {
	t.Parallel()
	b := startBus(t, store("orders", "badger"), intake)
	b.post("A")
	b.stop()
	b.write("esb.xml", "<definitions>"+store("sales", "badger")+"</definitions>", 0o600)
	b.start()
	contains(t, b.run(0, "data", "check").Stdout, "orders", "sales")
	b.ask("store", "move", "orders", "--to", "sales")
	if listed := b.run(0, "data", "check").Stdout; strings.Contains(listed, "orders") {
		t.Errorf("check printed\n%s", listed)
	}
}

func TestDamageIsNamedMakesNoBackupAndIsSalvaged(t *testing.T) {
	t.Parallel()
	b := startFilled(t, downBackend(t))
	b.run(0, "data", "backup", "backups")
	earlier := readFile(t, b.path("backups"))
	b.stop()
	check(t, os.Remove(b.path(".esb/data/stores/badger/MANIFEST")))
	before := b.digests(".esb/data")

	checked := b.run(1, "data", "check", "--json")
	contains(t, checked.Stderr, "esb data salvage --to")
	var report struct{ Damage []struct{ File string } }
	check(t, json.Unmarshal([]byte(checked.Stdout), &report))
	if len(report.Damage) != 1 || report.Damage[0].File != "stores/badger/MANIFEST" {
		t.Errorf("check printed %s", checked.Stdout)
	}
	contains(t, b.run(1, "data", "backup", "backups").Stderr, "no backup was made")
	same(t, "the earlier backup", []string{readFile(t, b.path("backups"))}, []string{earlier})
	b.wantAbsent(".backups*")

	contains(t, b.run(0, "data", "salvage", "--to", "salvaged").Stdout, "MANIFEST is missing", "salvaged 2 messages")
	b.wantUnchanged(".esb/data", before)
	b.start("--data", "salvaged")
	b.awaitState("deliver", "paused")
	b.awaitStored("orders", "A", "B")
}

func TestEachSmallFileIsRefusedUntouchedAndSalvaged(t *testing.T) {
	need.Slow(t, "starts esb twice for each of 16 kinds of damage")
	t.Parallel()
	filled := startFilled(t, downBackend(t))
	filled.stop()
	flip := func(path string) error {
		content := []byte(readFile(t, path))
		content[len(content)/2] ^= 1
		return os.WriteFile(path, content, 0o600)
	}
	cut := func(path string) error { return os.Truncate(path, 5) }
	harms := map[string]func(string) error{"flipped": flip, "cut": cut, "removed": os.Remove}
	for _, pattern := range []string{"format", "stores.json", "processors/processors.json", "deployed/list.json", "deployed/*.xml", "stores/badger"} {
		for name, harm := range harms {
			if pattern == "stores/badger" {
				harm = os.RemoveAll
			}
			if pattern == "stores/badger" && name != "removed" {
				continue
			}
			t.Run(pattern+" "+name, func(t *testing.T) {
				t.Parallel()
				b := newBus(t)
				b.write("esb.xml", readFile(t, filled.path("esb.xml")), 0o600)
				check(t, os.CopyFS(b.path("data"), os.DirFS(filled.path(".esb/data"))))
				paths, _ := filepath.Glob(b.path("data/" + pattern))
				check(t, harm(paths[0]))
				b.wantSalvaged(strings.TrimPrefix(paths[0], b.path("data")+"/"), name == "removed")
			})
		}
	}
}

func (b *bus) wantSalvaged(file string, removed bool) {
	t := b.t
	before := b.digests("data")
	// A start rebuilds a list of Badger stores that is gone, since that changes no delivery.
	if file != "stores.json" || !removed {
		refused, err := b.Run("start", "--data", "data")
		check(t, err)
		contains(t, refused.Stderr, "data/"+file, "esb data salvage")
	}
	contains(t, b.run(1, "data", "check", "--data", "data").Stdout, "damaged: "+file)
	contains(t, b.run(0, "data", "salvage", "--data", "data", "--to", "salvaged").Stdout, "damaged: "+file)
	b.wantUnchanged("data", before)

	b.run(0, "data", "check", "--data", "salvaged")
	b.start("--data", "salvaged")
	if file == "stores/badger" {
		b.awaitStored("orders")
	} else {
		b.awaitStored("orders", "A", "B")
	}
	if !strings.HasPrefix(file, "processors/") {
		b.awaitState("deliver", "paused")
	}
	if file == "deployed/list.json" {
		spare, _ := filepath.Glob(b.path("salvaged/not-deployed/*"))
		b.ask("deploy", spare[0])
	}
	if !strings.HasSuffix(file, ".xml") {
		b.request(http.StatusAccepted, http.MethodPost, "/services/Deployed", "C")
	}
}

func TestAKilledRestoreLeavesNothingThatStartsAndCanBeRunAgain(t *testing.T) {
	need.Slow(t, "writes and restores a backup of several megabytes")
	t.Parallel()
	b := startBus(t, badgerStore, intake)
	large := strings.Repeat("x", 2<<20)
	b.post(large)
	b.run(0, "data", "backup", "esb.backup")
	b.stop()

	check(t, syscall.Mkfifo(b.path("pipe"), 0o600))
	check(t, os.Mkdir(b.path("volume"), 0o700))
	restore, err := harness.Start(exec.Command(b.Program, "data", "restore", b.path("pipe"), "--data", b.path("volume")), b.Dir)
	check(t, err)
	defer restore.Kill()
	pipe, err := os.OpenFile(b.path("pipe"), os.O_WRONLY, 0)
	check(t, err)
	defer pipe.Close()
	_, err = pipe.WriteString(readFile(t, b.path("esb.backup"))[:1<<20])
	check(t, err)
	await(t, "the store's first file", func() bool {
		_, err := os.Stat(b.path("volume/stores/badger/MANIFEST"))
		return err == nil
	})
	restore.Kill()

	contains(t, b.run(1, "start", "--data", "volume").Stderr, "run that command again")
	b.run(0, "data", "restore", "esb.backup", "--data", "volume")
	b.start("--data", "volume")
	b.awaitDepth("orders", 1)
}
