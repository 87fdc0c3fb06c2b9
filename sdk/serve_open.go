//go:build !wasip1

package sdk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/esb/esb/plugins/protocol"
)

// open opens a store, a source or a sink. On the wire, all three are a Store stream.
func (s *server) open(ctx context.Context, req *protocol.StoreRequest_Open) (io.Closer, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := TransportConfig{Name: string(req.GetName()), Params: paramsOf(req.GetParams()), Dir: string(req.GetDir())}
	switch {
	case req.GetOutbound():
		c.Logger = slog.With("address", c.Name)
		return opened("OpenSink", func() (Sink, error) { return s.plugin.OpenSink(ctx, c) })
	case req.GetInbound() && !req.GetDerived():
		c.Name = strings.TrimSuffix(c.Name, protocol.SourceSuffix)
		c.Logger = slog.With("inbound", c.Name)
		return opened("OpenSource", func() (Source, error) { return s.plugin.OpenSource(ctx, c) })
	}
	store, err := opened("OpenStore", func() (Store, error) {
		return s.plugin.OpenStore(ctx, StoreConfig{
			Name: c.Name, Params: c.Params, Derived: req.GetDerived(), Inbound: req.GetInbound(),
			Dir: c.Dir, Logger: slog.With("store", c.Name),
		})
	})
	if err != nil {
		return nil, err
	}
	if err := s.checkCapabilities(store); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

// opened calls one of the plugin's functions that open something.
func opened[T io.Closer](function string, open func() (T, error)) (T, error) {
	result, err := guarded(function, open)
	if err == nil && any(result) == nil {
		err = fmt.Errorf("%s returned neither a result nor an error", function)
	}
	return result, err
}

func (s *server) checkCapabilities(store Store) error {
	_, counts := store.(Counter)
	_, browses := store.(Browser)
	_, keepsState := store.(StateKeeper)
	_, defers := store.(Deferrer)
	declared := s.plugin.Capabilities
	switch {
	case slices.Contains(declared, KeepsState) && !keepsState:
		return fmt.Errorf("%s declares the capability %q, but its store is no sdk.StateKeeper", s.plugin.Name, KeepsState)
	case slices.Contains(declared, CanCount) && !counts:
		return fmt.Errorf("%s declares the capability %q, but its store is no sdk.Counter", s.plugin.Name, CanCount)
	case slices.Contains(declared, CanBrowse) && !browses:
		return fmt.Errorf("%s declares the capability %q, but its store is no sdk.Browser", s.plugin.Name, CanBrowse)
	case slices.Contains(declared, CanDefer) && !defers:
		return fmt.Errorf("%s declares the capability %q, but its store is no sdk.Deferrer", s.plugin.Name, CanDefer)
	}
	return nil
}
