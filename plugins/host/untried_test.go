package host

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

const rollbackAdvice = "`esb plugin rollback mine`"

// installedStore installs a version of the store mine, and finds it as a start would.
func installedStore(t *testing.T, i Installer, version string) (*Plugins, *Plugin) {
	install(t, i, storeVersion(t, "mine", version))
	h := Scan(i.Options)
	t.Cleanup(func() { _ = h.Close() })
	p, _ := h.Find(sdk.KindStore, "mine")
	return h, p
}

func TestStoreThatDoesNotOpenNamesTheRollbackOnlyIfItIsAnUntriedUpgrade(t *testing.T) {
	t.Parallel()
	config := sdk.StoreConfig{Dir: t.TempDir()}
	must(t, os.WriteFile(filepath.Join(config.Dir, "refuse"), []byte("no shelf"), 0o600))
	wantAdvice := func(p *Plugin, want bool) {
		t.Helper()
		_, err := p.OpenStore(t.Context(), config)
		wantText(t, err, "no shelf")
		if err != nil && strings.Contains(err.Error(), rollbackAdvice) != want {
			t.Errorf("version %s: got %q, want advice: %v", p.Version, err, want)
		}
	}
	record := func(h *Plugins) {
		var recorder Recorder
		must(t, recorder.Record(h, []string{"esb.xml"}, "data"))
		recorder.Close()
	}

	i := newInstaller(t)
	h, first := installedStore(t, i, "1")
	wantAdvice(first, false)
	record(h)

	h, second := installedStore(t, i, "2")
	wantAdvice(second, true)
	record(h)
	wantAdvice(second, false)
}

func TestUpgradeThatHangsAsItOpensNamesTheRollback(t *testing.T) {
	t.Parallel()
	log := newTranscript(t)
	i := newInstaller(t)
	i.Logger = log.logger()
	install(t, i, storeVersion(t, "mine", "1"))
	_, p := installedStore(t, i, "2")
	p.supervisor.slowOpen = time.Millisecond

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	opening := inBackground(t, func() error {
		_, err := p.OpenStore(ctx, sdk.StoreConfig{Params: sdk.Params{"open.delay": "1h"}})
		return err
	})
	log.await(t, rollbackAdvice)
	cancel()
	wantIs(t, opening(), context.Canceled)
}
