package command

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/core"
	"github.com/esb/esb/internal/units"
)

const (
	drainTimeout = 30 * time.Second
	// ballastSize is the least garbage between two collections. A busy server keeps only a few
	// megabytes alive, and would collect many times a second. A higher GOGC would cure that too, but
	// would multiply the memory that large bodies take. The ballast's own pages are never touched.
	ballastSize = 32 << 20
)

func (p *program) startCommand() *cli.Command {
	return &cli.Command{
		Name:  "start",
		Usage: "run a configuration in the foreground",
		Description: describe("The first SIGINT or SIGTERM lets the work in progress finish, for 30 seconds at most.\n"+
			"The second stops at once. SIGHUP reloads the configuration and the plugins.\n"+
			"The admin token is "+tokenVariable+", or else kept in the data directory.",
			"esb start --config examples/quickstart",
			"esb start --config shared.xml --config orders --http :8280 --data /var/lib/esb"),
		Flags:  flags(serverSettings...),
		Action: p.start,
	}
}

func (p *program) start(c *cli.Context) error {
	s, err := gather(c)
	p.jsonLog = strings.EqualFold(s.text(logFormat), "json")
	if err != nil {
		return err
	}
	server, err := p.coreSettings(s)
	if err != nil {
		return err
	}
	// What libraries log by themselves must have the same format.
	slog.SetDefault(server.Logger)
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		defer runtime.KeepAlive(make([]byte, ballastSize))
	}

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	ctx, stop := context.WithCancel(c.Context)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- p.serve(ctx, s, server) }()

	for {
		select {
		case err := <-done:
			return err
		case sig := <-signals:
			if ctx.Err() != nil {
				// This is no worse than a crash: the stores keep what was not acknowledged, and plugins die with their host.
				return errors.New("stopped at once; messages that were in flight will be delivered again")
			}
			server.Logger.Info("draining; signal again to stop at once", "signal", sig.String(), "limit", drainTimeout)
			stop()
		}
	}
}

// serve runs a server until ctx ends or the server fails.
func (p *program) serve(ctx context.Context, s settings, with core.Settings) error {
	// SIGHUP would end the process until this, and a start can be slow.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	watching, err := strconv.ParseBool(strings.ToLower(cmp.Or(s.text(watch), "false")))
	if err != nil {
		return s.bad(watch, "write true or false")
	}
	r := &reloader{program: p, paths: s.list(configPaths), data: with.Data, logger: with.Logger}
	r.watcher = newWatcher(r.paths, s.text(pluginsDir))
	r.host = p.host(s, with.Logger)
	defer r.close()
	with.WithPlugins = r.withPlugins
	// An expression can read the environment, and whoever deploys one may hold only a session.
	_ = os.Unsetenv(tokenVariable)
	config, findings := core.LoadDeployed(r.paths, r.data, r.host)
	p.noteFindings(findings)
	if config == nil {
		return invalid(findings)
	}

	server, err := core.Start(ctx, config, with)
	switch {
	case errors.Is(err, core.ErrSettings):
		return usageError{err}
	case err != nil && ctx.Err() != nil:
		return nil
	case err != nil:
		return err
	}
	r.server = server
	r.watcher.follow(config.Files())
	var ticks <-chan time.Time
	if watching {
		ticks = time.Tick(watchInterval)
	}
	for err == nil && ctx.Err() == nil {
		select {
		case err = <-server.Failed():
		case <-ctx.Done():
		case <-hangups:
			r.reload(ctx)
		case <-ticks:
			r.poll(ctx)
		}
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	return errors.Join(err, server.Stop(drain))
}

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError,
}

func (p *program) coreSettings(s settings) (core.Settings, error) {
	level, known := logLevels[strings.ToLower(s.text(logLevel))]
	if !known {
		return core.Settings{}, s.bad(logLevel, "write debug, info, warn or error")
	}
	if format := strings.ToLower(s.text(logFormat)); format != "text" && format != "json" {
		return core.Settings{}, s.bad(logFormat, "write text or json")
	}
	size, err := units.ParseSize(s.text(maxBody))
	if err != nil || size < 1 {
		return core.Settings{}, s.bad(maxBody, "write a size above zero, in bytes or with a unit such as 32MiB")
	}
	return core.Settings{
		Data:              s.text(dataDir),
		HTTP:              s.text(httpAddr),
		HTTPS:             s.text(httpsAddr),
		Admin:             s.text(adminAddr),
		AdminTLSCert:      s.text(adminCert),
		AdminTLSKey:       s.text(adminKey),
		TLSCert:           s.text(tlsCert),
		TLSKey:            s.text(tlsKey),
		CAFile:            s.text(caFile),
		AdminToken:        tokenFromEnvironment(),
		MaxBody:           size,
		AllowDestinations: s.list(destinations),
		Logger:            p.logger(level),
	}, nil
}
