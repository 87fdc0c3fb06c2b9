package core

import (
	"syscall"

	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/listener"
)

const (
	// reservedFiles are left for plugins, the data directory, configuration files and name lookups.
	reservedFiles       = 256
	maxAdminConnections = 1000
	// maxFiles stands for a limit that is larger, or none.
	maxFiles = 1 << 20
)

// connectionLimits shares the process's open files out, so that no kind of work can take another's.
type connectionLimits struct {
	// callers is for all the ports that take messages.
	callers  *listener.Callers
	admin    *listener.Callers
	backends *endpoint.Dialer
}

func newConnectionLimits() connectionLimits {
	// Go has raised the soft limit to the hard one at its start.
	limit := syscall.Rlimit{Cur: maxFiles}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for a bad argument.
	files := int(min(limit.Cur, maxFiles))               //nolint:gosec // at most maxFiles

	admin := min(files/16, maxAdminConnections)
	// Each caller's request may need a connection to a backend, so the two have equal shares.
	share := (files - admin - min(files/4, reservedFiles)) / 2
	return connectionLimits{callers: listener.NewCallers(share), admin: listener.NewCallers(admin), backends: endpoint.NewDialer(share)}
}
