package host

import (
	"context"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

// On the wire, a source and a sink are stores of which only one half is used.

func (s *supervisor) openSource(ctx context.Context, config sdk.TransportConfig) (sdk.Source, error) {
	opened, err := s.openTransport(ctx, config, true)
	if err != nil {
		return nil, err
	}
	return struct{ sdk.Source }{opened}, nil
}

func (s *supervisor) openSink(ctx context.Context, config sdk.TransportConfig) (sdk.Sink, error) {
	opened, err := s.openTransport(ctx, config, false)
	if err != nil {
		return nil, err
	}
	return struct{ sdk.Sink }{opened}, nil
}

func (s *supervisor) openTransport(ctx context.Context, config sdk.TransportConfig, inbound bool) (store, error) {
	logger := s.logger.With("address", config.Name)
	name := config.Name
	if inbound {
		name += protocol.SourceSuffix
		logger = s.logger.With("inbound", config.Name)
	}
	params := wireParams(config.Params)
	k, _, err := keep(ctx, s, logger, func(l *link) (*storeLink, error) {
		return openStoreLink(l, &protocol.StoreRequest_Open{
			Handle: l.handle, Name: []byte(name), Params: params, Dir: []byte(config.Dir),
			Inbound: inbound, Outbound: !inbound,
		})
	})
	return store{k}, err
}
