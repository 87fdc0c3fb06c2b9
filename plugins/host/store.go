package host

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/esb/esb/internal/needle"
	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

// store stands for a store in a plugin, through all its restarts.
type store struct{ *kept[*storeLink] }

func (s *supervisor) openStore(ctx context.Context, config sdk.StoreConfig) (sdk.Store, error) {
	params := wireParams(config.Params)
	folder := &folderGuard{dir: config.Dir}
	k, _, err := keep(ctx, s, s.logger.With("store", config.Name), func(l *link) (*storeLink, error) {
		if err := folder.check(); err != nil {
			return nil, err
		}
		opened, err := openStoreLink(l, &protocol.StoreRequest_Open{
			Handle: l.handle, Name: []byte(config.Name), Params: params, Dir: []byte(config.Dir),
			Derived: config.Derived, Inbound: config.Inbound,
		})
		if err == nil && slices.Contains(s.Capabilities, sdk.KeepsData) {
			folder.opened()
		}
		return opened, err
	})
	if err != nil {
		return nil, err
	}
	return store{k}, nil
}

func (s store) Close() error { return s.close() }

func (s store) Consume(ctx context.Context, config sdk.ConsumerConfig) (sdk.Consumer, error) {
	l, err := s.get(ctx, 0)
	if err != nil {
		return nil, err
	}
	return openConsumer(ctx, l.link, config)
}

// ask makes a unary call, which the store's end cuts short.
func ask[R interface{ GetError() *protocol.Error }](ctx context.Context, s store, call func(context.Context, *link) (R, error)) (resp R, err error) {
	l, err := s.get(ctx, 0)
	if err != nil {
		return resp, err
	}
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.life, cancel)()
	if resp, err = call(bounded, l.link); err != nil {
		return resp, l.fail(ctx, err)
	}
	if err = errorOf(resp.GetError()); err != nil && ended(ctx) != nil {
		err = ended(ctx)
	}
	return resp, err
}

func (s store) Count(ctx context.Context) (sdk.Depth, error) {
	resp, err := ask(ctx, s, func(ctx context.Context, l *link) (*protocol.CountResponse, error) {
		return l.process.rpc.Count(ctx, &protocol.CountRequest{Store: l.handle})
	})
	if err != nil {
		return sdk.Depth{}, err
	}
	depth := sdk.Depth{
		Messages:         resp.Messages,
		Deferred:         resp.Deferred,
		AtLeast:          resp.AtLeast,
		Warning:          string(resp.Warning),
		BrowsingDisturbs: resp.BrowsingDisturbs,

		TellsFull:           resp.TellsFull,
		Full:                string(resp.Full),
		Partitions:          int(resp.Partitions),
		PartitionsElsewhere: int(resp.PartitionsElsewhere),
	}
	if resp.NextDue != 0 {
		depth.NextDue = time.Unix(0, resp.NextDue)
	}
	if resp.OldestStoredAt != 0 {
		depth.OldestStoredAt = time.Unix(0, resp.OldestStoredAt)
	}
	return depth, nil
}

func (s store) Browse(ctx context.Context, after string, limit int) (sdk.Page, error) {
	sought := []byte(needle.Hint(ctx))
	return pageOf(ask(ctx, s, func(ctx context.Context, l *link) (*protocol.BrowseResponse, error) {
		return l.process.rpc.Browse(ctx, &protocol.BrowseRequest{Store: l.handle, After: []byte(after), Limit: int64(limit), Sought: sought})
	}))
}

func (s store) Find(ctx context.Context, id string) (*sdk.Record, error) {
	page, err := pageOf(ask(ctx, s, func(ctx context.Context, l *link) (*protocol.BrowseResponse, error) {
		return l.process.rpc.Find(ctx, &protocol.FindRequest{Store: l.handle, Id: []byte(id)})
	}))
	if err != nil {
		return nil, err
	}
	if len(page.Records) != 1 {
		return nil, fmt.Errorf("plugin %s found %d records, not one", s.plugin, len(page.Records))
	}
	return page.Records[0], nil
}

func (s store) SaveState(ctx context.Context, processor string, state []byte) error {
	_, err := ask(ctx, s, func(ctx context.Context, l *link) (*protocol.StateResponse, error) {
		return l.process.rpc.SaveState(ctx, &protocol.StateRequest{Store: l.handle, Processor: []byte(processor), State: state})
	})
	return err
}

func (s store) LoadState(ctx context.Context, processor string) ([]byte, error) {
	resp, err := ask(ctx, s, func(ctx context.Context, l *link) (*protocol.StateResponse, error) {
		return l.process.rpc.LoadState(ctx, &protocol.StateRequest{Store: l.handle, Processor: []byte(processor)})
	})
	return resp.GetState(), err
}

func pageOf(resp *protocol.BrowseResponse, err error) (sdk.Page, error) {
	if err != nil {
		return sdk.Page{}, err
	}
	page := sdk.Page{Next: string(resp.Next)}
	page.Records = slices.Grow(page.Records, len(resp.Records))
	for _, wire := range resp.Records {
		r, err := recordSharing(wire)
		if err != nil {
			r.Failure = &sdk.Failure{Error: err.Error()}
		}
		page.Records = append(page.Records, r)
	}
	return page, nil
}
