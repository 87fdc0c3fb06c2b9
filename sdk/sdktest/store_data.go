package sdktest

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/esb/esb/sdk"
)

// firstWrite calls a function before it passes on its first write.
type firstWrite struct {
	io.Writer
	before func() error
}

func (w *firstWrite) Write(p []byte) (int, error) {
	if before := w.before; before != nil {
		w.before = nil
		if err := before(); err != nil {
			return 0, err
		}
	}
	return w.Writer.Write(p)
}

func anExportIsOfOneMomentAndImportsWhole(r *rig) {
	r.need(sdk.KeepsData)
	data := r.plugin.Data
	if data == nil {
		r.Fatalf("the plugin declares the capability %q, but has no Data", sdk.KeepsData)
	}
	m := r.newModel()
	m.append(awkwardRecords()...)
	m.appendPlain(6)
	m.lease(5)
	m.ack(0, 1)
	held := sdk.StoreReport{Name: m.config.Name, Messages: int64(len(m.in(queued, leased)))}
	wantHeld := func(call string, stores []sdk.StoreReport) error {
		if !slices.ContainsFunc(stores, func(s sdk.StoreReport) bool { return s.Name == held.Name && s.Messages == held.Messages }) {
			return brokenf("%s reports %+v, though the store holds %+v", call, stores, held)
		}
		return nil
	}

	folder := sdk.DataConfig{Dir: r.dir, Names: []string{held.Name}, Logger: r.log}
	r.must("Stores", func(ctx context.Context) error {
		stores, err := data.Stores(ctx, folder)
		if err != nil {
			return err
		}
		return wantHeld("Stores", stores)
	})
	var exported bytes.Buffer
	r.must("Export, with an Append at its first write", func(ctx context.Context) error {
		appendLate := func() error { return appendAll(ctx, m.store, []*sdk.Record{plainRecord("too late for the export")}) }
		report, err := data.Export(ctx, folder, &firstWrite{Writer: &exported, before: appendLate})
		if err != nil {
			return err
		}
		if len(report.Damage) > 0 {
			return brokenf("it reports the damage %v", report.Damage)
		}
		return wantHeld("Export", report.Stores)
	})

	m.close()
	folder.Dir = r.TempDir()
	r.must("Import", func(ctx context.Context) error { return data.Import(ctx, folder, &exported) })
	m.config.Dir = folder.Dir
	m.open()
	m.checkCount()
	m.drain()
}
