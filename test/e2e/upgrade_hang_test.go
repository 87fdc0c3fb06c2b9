package e2e

import (
	"context"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/internal/variant"
	"github.com/esb/esb/test/need"
)

func (b *bus) readiness() int {
	b.t.Helper()
	r, err := b.try(http.MethodGet, "http://"+b.Admin+"/readyz", "")
	check(b.t, err)
	return r.status
}

func TestAStoreUpgradeThatHangsIsRefusedAndTheOldVersionGoesOn(t *testing.T) {
	need.Slow(t, "waits for a store that does not open")
	needLinux(t)
	t.Parallel()
	const reason = `the store "orders" did not open within 30s, with version 2.0.0 of the plugin badger`
	dir := t.TempDir()
	built, err := variant.Build(dir)
	check(t, err)
	hanging := variant.Variant{Plugin: variant.Store, Version: "2.0.0", Flaw: variant.HangsWithLock, Tally: filepath.Join(dir, "tally")}
	program := filepath.Join(dir, "hanging")
	check(t, hanging.Write(built, program))

	shop := downBackend(t)
	b := startBus(t, badgerStore, intake, forwarder(shop, unlimited))
	b.post("A", "B", "C")
	b.run(0, "plugin", "install", program)
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	defer cancel()
	var said strings.Builder
	reload := b.Command(ctx, b.ESB, "reload")
	reload.Stderr = &said
	check(t, reload.Start())
	await(t, "the new version to hang", func() bool { return hanging.TimesShown() == 1 })

	// A write that waited for the end of the reload would be accepted by the old version.
	if b.offer("refused") {
		t.Error("a write got no 503 while the store hung")
	}
	if status := b.readiness(); status != http.StatusServiceUnavailable {
		t.Errorf("/readyz says %d while the store hangs", status)
	}
	err = reload.Wait()
	if reload.ProcessState.ExitCode() != 2 {
		t.Fatalf("esb reload: %v, want exit 2\n%s", err, &said)
	}
	contains(t, said.String(), reason)

	if status := b.readiness(); status != http.StatusOK {
		t.Errorf("/readyz says %d after the refusal", status)
	}
	b.post("D")
	shop.up(nil)
	shop.awaitBodies("A", "B", "C", "D")
	b.awaitDepth("orders", 0)

	shop.Down()
	b.post("E")
	before := len(b.Log())
	check(t, syscall.Kill(b.PID(), syscall.SIGHUP))
	await(t, "the new version to hang again", func() bool { return hanging.TimesShown() == 2 })
	b.stop()
	if log := b.Log()[before:]; !strings.Contains(log, "not reloaded") || strings.Contains(log, "did not open within") {
		t.Errorf("the stop did not cut the reload short:\n%s", log)
	}

	b.run(0, "plugin", "rollback", variant.Store)
	shop.up(nil)
	b.start()
	shop.awaitBodies("A", "B", "C", "D", "E")
}
