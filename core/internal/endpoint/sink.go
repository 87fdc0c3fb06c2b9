package endpoint

import (
	"context"
	"fmt"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/sdk"
)

// confirmTimeout is how long a send may stay unconfirmed before its broker counts as away.
const confirmTimeout = 15 * time.Second

// Sink is an address that a plugin sends to, such as jms:/orders. It lives in the pool, so all the
// endpoints with one address share its connection, across reloads too.
type Sink struct {
	// Address has no query, which may hold a password.
	Address string
	Plugin  config.Class
	Params  sdk.Params

	open sdk.Sink
}

// Open is [pool.Opener].
func (s *Sink) Open(ctx context.Context, env pool.Env) error {
	dir, err := env.Data.Sub(datadir.StoresFolder, s.Plugin.Name)
	if err == nil {
		s.open, err = s.Plugin.OpenSink(ctx, sdk.TransportConfig{Name: s.Address, Params: s.Params, Dir: dir, Logger: env.Logger.With("address", s.Address)})
	}
	if err != nil {
		return fmt.Errorf("open the address %s: %w", s.Address, err)
	}
	return nil
}

// Close closes the plugin's sink, if it was opened.
func (s *Sink) Close() error {
	if s.open == nil {
		return nil
	}
	return s.open.Close()
}

// send returns nil once the broker has the record durably.
func (s *Sink) send(ctx context.Context, r *sdk.Record) error {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	results := s.open.Append(ctx, []*sdk.Record{r})
	switch {
	case len(results) != 1:
		return fmt.Errorf("%s gave %d results for one message", s.Address, len(results))
	case results[0] == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s: %w: the write was not confirmed in time", s.Address, sdk.ErrUnavailable)
	}
	return fmt.Errorf("%s: %w", s.Address, results[0])
}
