package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

const postOrders = "POST " + ordersPath + " HTTP/1.1\r\nHost: esb\r\n"

// dial opens a connection and writes the start of a request.
func (b *bus) dial(addr, start string) net.Conn {
	b.t.Helper()
	conn, err := net.Dial("tcp", addr)
	check(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	check(b.t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	_, err = io.WriteString(conn, start)
	check(b.t, err)
	return conn
}

func TestBodyAboveMaxBodyGets413(t *testing.T) {
	t.Parallel()
	b := newBus(t, badgerStore, intake)
	b.start("--max-body", "1KiB")
	largest := strings.Repeat("x", 1024)
	b.post(largest)
	contains(t, b.request(http.StatusRequestEntityTooLarge, http.MethodPost, ordersPath, largest+"x").body, "--max-body")
	answer, _ := io.ReadAll(b.dial(b.HTTP, postOrders+"Transfer-Encoding: chunked\r\n\r\n400\r\n"+largest+"\r\n1\r\nx\r\n0\r\n\r\n"))
	contains(t, string(answer), "HTTP/1.1 413")
	b.awaitStored("orders", largest)
}

func TestFullStoreGets503AndKeepsDelivering(t *testing.T) {
	t.Parallel()
	for _, class := range []string{"badger", "memory"} {
		for _, limit := range []string{"max.messages=3", "max.bytes=35000"} {
			t.Run(class+" "+limit, func(t *testing.T) {
				t.Parallel()
				shop := downBackend(t)
				b := startBus(t, store("orders", class, limit), forwarder(shop, unlimited), `<proxy name="Orders"><target><inSequence>
					<property name="FORCE_SC_ACCEPTED" scope="axis2" value="true"/><store messageStore="orders"/>
				</inSequence></target></proxy>`)
				body := func(letter string) string { return strings.Repeat(letter, 10_000) }
				b.post(body("A"), body("B"), body("C"))
				if b.offer(body("D")) {
					t.Fatal("a full store accepted a message")
				}
				shop.up(nil)
				b.awaitDepth("orders", 0)
				b.post(body("E"))
				shop.awaitBodies(body("A"), body("B"), body("C"), body("E"))
			})
		}
	}
}

// onSmallDisk starts esb with its data on a file system that only it can see, and returns a path
// by which the test can reach that too.
func (b *bus) onSmallDisk(mebibytes int) string {
	t := b.t
	t.Helper()
	disk := filepath.Join(b.Dir, "disk")
	check(t, os.Mkdir(disk, 0o700))
	b.Wrapper = []string{"unshare", "--map-root-user", "--mount", "sh", "-c",
		fmt.Sprintf(`mount -t tmpfs -o size=%dm tmpfs "$0" && exec "$@"`, mebibytes), disk}
	needTool(t, "to mount a small disk in a user namespace", append(b.Wrapper, "true")...)
	b.start("--data", disk)
	return fmt.Sprintf("/proc/%d/root%s", b.PID(), disk)
}

func TestDiskThatMessagesFillGets503AndKeepsDelivering(t *testing.T) {
	t.Parallel()
	const mebibytes = 96
	shop := downBackend(t)
	b := newBus(t, badgerStore, intake, forwarder(shop, unlimited))
	b.onSmallDisk(mebibytes)
	var accepted []string
	for _, name := range numbered(2 * mebibytes) {
		body := name + strings.Repeat("x", 1<<20)
		if !b.offer(body) {
			break
		}
		accepted = append(accepted, body)
	}
	if len(accepted) == 0 || len(accepted) >= mebibytes {
		t.Fatalf("a disk of %d MiB accepted %d MiB", mebibytes, len(accepted))
	}
	shop.up(nil)
	shop.awaitBodies(accepted...)
	b.awaitDepth("orders", 0)
	await(t, "the drained store to give its room back", func() bool { return b.offer(accepted[0]) })
	b.wantNoPluginDeath()
}

func freeBytes(t *testing.T, disk string) int {
	t.Helper()
	var fs syscall.Statfs_t
	check(t, syscall.Statfs(disk, &fs))
	return int(fs.Bavail) * int(fs.Bsize)
}

func TestDiskThatOthersNearlyFillGets503AndKeepsDelivering(t *testing.T) {
	t.Parallel()
	shop := downBackend(t)
	b := newBus(t, badgerStore, intake, forwarder(shop, unlimited))
	disk := b.onSmallDisk(96)
	b.post("A", "B")
	filler := filepath.Join(disk, "filler")
	check(t, os.WriteFile(filler, make([]byte, freeBytes(t, disk)-1<<20), 0o600))
	if b.offer("C") {
		t.Fatal("a message was accepted on a nearly full disk")
	}
	shop.up(nil)
	b.awaitDepth("orders", 0)
	check(t, os.Remove(filler))
	b.post("D")
	// The plugin may have died and come back: Badger cannot survive the last byte going mid-write.
	shop.awaitBodies("A", "B", "D")
}

// A runaway writer also takes the room that the store frees for itself. No acknowledgement can then
// be written, so delivery may have to wait.
func TestDiskThatOthersKeepFullLosesNothingAndRecovers(t *testing.T) {
	t.Parallel()
	shop := downBackend(t)
	b := newBus(t, badgerStore, intake, forwarder(shop, unlimited))
	disk := b.onSmallDisk(96)
	b.post("A", "B")
	filler, err := os.Create(filepath.Join(disk, "filler"))
	check(t, err)
	defer filler.Close()
	zeros := make([]byte, 96<<20)
	await(t, "the disk to stay full", func() bool {
		if _, err := filler.Write(zeros); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk: %v", err)
		}
		if b.offer("C") {
			t.Fatal("a message was accepted on a full disk")
		}
		return freeBytes(t, disk) == 0
	})
	shop.up(nil)
	shop.await(1)
	check(t, filler.Truncate(0))
	b.post("D")
	b.awaitDepth("orders", 0)
	// The plugin may have died and come back: Badger cannot survive the last byte going mid-write.
	shop.awaitBodies("A", "B", "D")
}

func (b *bus) wantNoPluginDeath() {
	b.t.Helper()
	if strings.Contains(b.Log(), "plugin died") {
		b.t.Error("a plugin died")
	}
}

func TestStoreThatIsAwayGets503WhileOthersKeepDelivering(t *testing.T) {
	t.Parallel()
	shop, bank, folder := downBackend(t), upBackend(t, nil), filepath.Join(t.TempDir(), "spool")
	b := newBus(t, store("orders", "spool", "folder="+folder), intake, forwarder(shop, unlimited),
		store("payments", "badger"), endpoint("bank", bank.URL()),
		processor("pay", "forwarding", "payments", "target.endpoint=bank", "interval=0"),
		`<proxy name="Payments"><target><inSequence><store messageStore="payments"/></inSequence></target></proxy>`)
	b.install("spool")
	b.start()
	if b.offer("A") {
		t.Fatal("a store that was away accepted a message")
	}
	b.request(http.StatusAccepted, http.MethodPost, "/services/Payments", "P")
	bank.awaitBodies("P")

	check(t, os.Mkdir(folder, 0o700))
	b.post("B")
	shop.up(nil)
	shop.awaitBodies("B")
}

func TestStoreWhosePluginWasRemovedStillRestarts(t *testing.T) {
	t.Parallel()
	needLinux(t)
	shop := downBackend(t)
	b := newBus(t, store("orders", "spool", "folder="+t.TempDir()), intake, forwarder(shop, unlimited))
	b.install("spool")
	b.start()
	b.post("A")
	b.run(0, "plugin", "rm", "spool", "--force")
	check(t, b.KillPlugin("spool"))
	b.awaitLog("plugin died")
	await(t, "the store to come back", func() bool { return b.offer("B") })
	shop.up(nil)
	shop.awaitBodies("A", "B")
}
