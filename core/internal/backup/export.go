package backup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"

	"github.com/esb/esb/sdk"
)

// export is one plugin's export in progress. It waits at its first write until content is read.
type export struct {
	storeClass
	content *io.PipeReader
	// begun is closed once the plugin has taken its snapshot, or has failed.
	begun chan struct{}
	// ended is closed once report and err are set.
	ended  chan struct{}
	report sdk.DataReport
	err    error

	// done and total are guarded by the mutex of the exports.
	done, total int64
}

// exports are all those of a directory, which run at once.
type exports struct {
	all      []*export
	cancel   context.CancelFunc
	mu       sync.Mutex
	progress func(done, total int64)
}

// beginExports returns, for a backup, once every plugin has taken its snapshot.
func (r *reading) beginExports(ctx context.Context, classes []storeClass) (*exports, error) {
	xs := &exports{progress: r.Progress}
	classes = slices.DeleteFunc(slices.Clone(classes), func(c storeClass) bool { return !c.canExport() })
	// A message that went from one plugin to another between their snapshots could be in neither.
	if r.purpose == backingUp && r.Server != nil && len(classes) > 1 {
		if err := r.Server.HoldDeliveries(ctx); err != nil {
			return nil, err
		}
	}
	ctx, xs.cancel = context.WithCancel(ctx)
	for _, c := range classes {
		xs.begin(ctx, c, r.Dir, r.add != nil)
	}
	if r.purpose == backingUp {
		for _, x := range xs.all {
			<-x.begun
		}
	}
	return xs, nil
}

func (xs *exports) begin(ctx context.Context, c storeClass, dir string, withContent bool) {
	content, pipe := io.Pipe()
	x := &export{storeClass: c, content: content, begun: make(chan struct{}), ended: make(chan struct{})}
	xs.mu.Lock()
	xs.all = append(xs.all, x)
	xs.mu.Unlock()
	markBegun := sync.OnceFunc(func() { close(x.begun) })
	config := sdk.DataConfig{Dir: filepath.Join(dir, c.folder()), Names: c.stores, Logger: slog.Default()}
	config.Progress = func(done, total int64) {
		markBegun()
		xs.tell(x, done, total)
	}
	var to io.Writer
	if withContent {
		to = writerFunc(func(p []byte) (int, error) {
			markBegun()
			return pipe.Write(p)
		})
	}
	go func() {
		x.report, x.err = c.plugin.Data.Export(ctx, config, to)
		_ = pipe.CloseWithError(x.err) // It never fails.
		markBegun()
		close(x.ended)
	}()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// tell reports the sum of all the exports' progress.
func (xs *exports) tell(x *export, done, total int64) {
	xs.mu.Lock()
	defer xs.mu.Unlock()
	x.done = done
	x.total = total
	var allDone, allTotal int64
	for _, one := range xs.all {
		allDone += one.done
		allTotal += one.total
	}
	if xs.progress != nil {
		xs.progress(allDone, allTotal)
	}
}

// stop ends the exports that are still running, and waits for them.
func (xs *exports) stop() {
	xs.cancel()
	for _, x := range xs.all {
		_ = x.content.Close() // It never fails.
		<-x.ended
	}
}

// finishExport hands an export's content on, and takes its findings into the report.
func (r *reading) finishExport(x *export) error {
	if r.add != nil {
		content := &watchedReader{from: x.content}
		if err := r.add(Export, x.folder(), content); err != nil && content.err == nil {
			return err
		}
		// An import need not read past its last item. An export's own failure is seen below.
		_, _ = io.Copy(io.Discard, x.content)
	}
	<-x.ended
	if x.err != nil {
		return fmt.Errorf("read %s: %w", filepath.Join(r.Dir, x.folder()), x.err)
	}
	for _, d := range x.report.Damage {
		r.report.Damage = append(r.report.Damage, sdk.Damage{File: filepath.Join(x.folder(), d.File), Problem: d.Problem})
	}
	// A plugin may remember a store that was emptied and has left the list of stores.
	stores := slices.DeleteFunc(x.report.Stores, func(s sdk.StoreReport) bool {
		return s.Messages == 0 && s.Lost == 0 && !s.Uncertain && !slices.Contains(x.stores, s.Name)
	})
	for _, name := range x.stores {
		if !slices.ContainsFunc(stores, func(s sdk.StoreReport) bool { return s.Name == name }) {
			// Beside damage, a store that the plugin does not know may be one that it has lost.
			stores = append(stores, sdk.StoreReport{Name: name, Uncertain: len(x.report.Damage) > 0})
		}
	}
	slices.SortFunc(stores, func(a, b sdk.StoreReport) int { return cmp.Compare(a.Name, b.Name) })
	for _, s := range stores {
		r.report.Stores = append(r.report.Stores, Store{StoreReport: s, Class: x.name})
	}
	return nil
}
