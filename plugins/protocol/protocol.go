// Package protocol is what esb and a plugin process say to each other: the command line, the
// handshake and the gRPC service of esb_plugin.proto. A plugin built for one release works with
// every later one.
//
// Plugin authors use package sdk instead.
package protocol

import (
	"context"
	"math"
	"time"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
)

//go:generate protoc --go_out=. --go_opt=paths=source_relative --go-grpc_out=. --go-grpc_opt=paths=source_relative esb_plugin.proto

// Version changes only if the protocol changes in a way that older plugins cannot follow.
const Version = 1

// The first argument of a plugin's command line.
const (
	// DescribeCommand prints a [Manifest] as one line of JSON, and exits.
	DescribeCommand = "plugin-describe"
	// ServeCommand serves until standard input closes. The plugin's name and kind follow it.
	ServeCommand = "plugin-serve"
)

// What esb adds to a plugin's environment.
const (
	// CookieKey holds CookieValue, which tells a plugin that esb started it. It is no secret.
	CookieKey   = "ESB_HOST"
	CookieValue = "esb"
	// LogLevelKey holds the lowest level that esb logs, as log/slog writes it.
	LogLevelKey = "ESB_HOST_LOG_LEVEL"
)

// Manifest is a plugin's account of itself. D is sdk.Description, whose package imports this one.
type Manifest[D any] struct {
	Protocols []int `json:"protocols"`
	// Check says that the plugin checks parameters itself.
	Check       bool `json:"check"`
	Description D    `json:"description"`
}

// DataChunk is the most bytes of an export that either side puts in one message.
const DataChunk = 256 << 10

const (
	// A window holds a whole batch. Fixed windows also spare gRPC's ping after every read.
	streamWindow = 8 << 20
	connWindow   = 32 << 20
	bufferSize   = 128 << 10
)

var handshake = plugin.HandshakeConfig{MagicCookieKey: CookieKey, MagicCookieValue: CookieValue}

// ServeConfig is the plugin's half of the connection.
func ServeConfig(server PluginServer) *plugin.ServeConfig {
	return &plugin.ServeConfig{
		HandshakeConfig:  handshake,
		VersionedPlugins: service{server: server}.versions(),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options,
				grpc.MaxRecvMsgSize(math.MaxInt32),
				grpc.StaticStreamWindowSize(streamWindow),
				grpc.StaticConnWindowSize(connWindow),
				grpc.ReadBufferSize(bufferSize),
				grpc.WriteBufferSize(bufferSize),
				// A host that is suspended, for however long, finds its connection as it left it.
				grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Duration(math.MaxInt64)}),
			)...)
		},
	}
}

// ClientConfig is esb's half of the connection. The caller adds how the process is run.
func ClientConfig() *plugin.ClientConfig {
	return &plugin.ClientConfig{
		HandshakeConfig:  handshake,
		VersionedPlugins: service{}.versions(),
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		AutoMTLS:         true,
		SkipHostEnv:      true,
		GRPCDialOptions: []grpc.DialOption{
			grpc.WithStaticStreamWindowSize(streamWindow),
			grpc.WithStaticConnWindowSize(connWindow),
			grpc.WithReadBufferSize(bufferSize),
			grpc.WithWriteBufferSize(bufferSize),
			// The socket is removed once it is connected, so there is no second connection.
			grpc.WithIdleTimeout(0),
			grpc.WithDisableRetry(),
		},
	}
}

type service struct {
	plugin.NetRPCUnsupportedPlugin
	server PluginServer
}

func (s service) versions() map[int]plugin.PluginSet {
	return map[int]plugin.PluginSet{Version: {"esb": s}}
}

func (s service) GRPCServer(_ *plugin.GRPCBroker, g *grpc.Server) error {
	RegisterPluginServer(g, s.server)
	return nil
}

func (service) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return NewPluginClient(conn), nil
}

// SourceSuffix follows an inbound endpoint's name in the request that opens its source. Plugins make
// names on their brokers from the whole, so it stays as it is.
const SourceSuffix = " (inbound)"
