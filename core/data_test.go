package core_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/esb/esb/core"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger"
)

// latePlugin is a second class of Badger store, whose export takes its snapshot late.
func latePlugin() sdk.Plugin {
	p := badger.Plugin()
	p.Name = "late"
	p.Data = lateData{p.Data}
	return p
}

type lateData struct{ sdk.LocalData }

func (d lateData) Export(ctx context.Context, c sdk.DataConfig, to io.Writer) (sdk.DataReport, error) {
	time.Sleep(200 * time.Millisecond)
	return d.LocalData.Export(ctx, c, to)
}

func TestABackupMissesNoMessageThatMovesBetweenTwoPlugins(t *testing.T) {
	const messages = 40
	r := newRig(t)
	moving := make(chan struct{}, messages)
	// The backend hands each message back to esb, which puts it in the other store.
	mover := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if r.post("Moved", "moved") != "202" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		moving <- struct{}{}
		time.Sleep(10 * time.Millisecond)
	}))
	t.Cleanup(mover.Close)
	stores := `<messageStore name="orders" class="late"/><messageStore name="moved" class="badger"/>` + intake +
		`<proxy name="Moved"><target><inSequence><store messageStore="moved"/></inSequence></target></proxy>`
	r.start(stores)
	for i := range messages {
		r.wantAnswer("Orders", fmt.Sprint(i), "202")
	}
	err := r.reload(stores, forwarder(&backend{url: mover.URL}))
	check(t, err)
	receive(t, "the first move", moving)

	plugins := host.Scan(r.settings.Plugins)
	defer plugins.Close()
	job := core.DataJob{Dir: r.settings.Data, Plugins: plugins}
	report, err := job.Backup(t.Context(), filepath.Join(r.dir, "backup"))
	check(t, err)
	if len(report.Stores) != 2 || report.Stores[0].Messages+report.Stores[1].Messages < messages {
		t.Errorf("of %d messages, the backup has %+v", messages, report.Stores)
	}
	for range messages - 1 {
		receive(t, "the other moves", moving)
	}
}
