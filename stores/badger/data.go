package badger

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"

	"github.com/esb/esb/sdk"
)

// localData implements [sdk.LocalData].
type localData struct{}

func (localData) Stores(ctx context.Context, c sdk.DataConfig) ([]sdk.StoreReport, error) {
	d, err := acquire(ctx, c.Dir, c.Logger)
	if err != nil {
		return nil, err
	}
	d.learnNames(c.Names)
	var stores []sdk.StoreReport
	for _, p := range d.allPartitions() {
		if messages, _ := p.queue.Size(); messages > 0 {
			stores = append(stores, sdk.StoreReport{Name: p.shownName(), Messages: messages})
		}
	}
	slices.SortFunc(stores, func(a, b sdk.StoreReport) int { return cmp.Compare(a.Name, b.Name) })
	return stores, d.release()
}

func (localData) Export(ctx context.Context, c sdk.DataConfig, to io.Writer) (sdk.DataReport, error) {
	databases.Lock()
	d := acquireOpen(c.Dir)
	databases.Unlock()
	if d == nil {
		return exportClosed(ctx, c, to)
	}
	report, err := d.export(ctx, c, to)
	return report, errors.Join(err, d.release())
}

func (localData) Import(ctx context.Context, c sdk.DataConfig, from io.Reader) error {
	return importInto(ctx, c.Dir, from, cmp.Or(c.Logger, slog.Default()))
}
