package listener

import (
	"log/slog"
	"net"
)

// PortOn is a port on a listener that may be in memory, where time can be virtual.
func PortOn(l net.Listener) *Port {
	return &Port{Name: "test", listener: l, logger: slog.New(slog.DiscardHandler)}
}
