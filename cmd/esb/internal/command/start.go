package command

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/core"
	"github.com/esb/esb/internal/logging"
	"github.com/esb/esb/internal/units"
)

const (
	drainTimeout = 30 * time.Second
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
	p.openLog()
	server, err := p.coreSettings(s)
	if err != nil {
		return err
	}
	server.LostLogLines = p.log.Lost
	logging.SetDefault(server.Logger)
	if strings.Contains(c.String(proxyURL.name), "@") {
		server.Logger.Warn("any user of this machine can read the password in --proxy; give the URL in " + proxyURL.variable() + " instead")
	}
	stopTuning := tuneCollector(server.MemoryLimit())
	defer stopTuning()

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	ctx, stop := context.WithCancel(c.Context)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- serve(ctx, server) }()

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

// openLog keeps a reader of standard error that stalls or goes away from harming the server.
func (p *program) openLog() {
	// Without this, Go ends a program whose standard error is a broken pipe.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	p.log = logging.NewWriter(p.stderr, func(lost int64) {
		p.logger(slog.LevelWarn).Warn("lines of this log were lost, since its reader did not take them", "lost", lost)
	})
	p.stderr = p.log
}

func (p *program) closeLog() {
	if p.log != nil {
		p.log.Close()
	}
}

// serve runs a server until ctx ends or the server fails.
func serve(ctx context.Context, settings core.Settings) error {
	// SIGHUP would end the process until this, and a start can be slow.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	// An expression can read the environment, and whoever deploys one may hold only a session.
	_ = os.Unsetenv(tokenVariable)
	_ = os.Unsetenv(proxyURL.variable())

	runner, err := core.Start(ctx, settings)
	_, isInvalid := errors.AsType[core.InvalidError](err)
	switch {
	case isInvalid || errors.Is(err, core.ErrSettings):
		return usageError{err}
	case err != nil && ctx.Err() != nil:
		return nil
	case err != nil:
		return err
	}
	// A reload has a goroutine of its own, since the stop is what ends one that hangs.
	go func() {
		for {
			select {
			case <-hangups:
				_, _ = runner.Reload() // it logs how it went
			case <-ctx.Done():
				return
			}
		}
	}()
	select {
	case err = <-runner.Failed():
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	return errors.Join(err, runner.Stop(drain))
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
	watching, err := s.isOn(watch)
	if err != nil {
		return core.Settings{}, err
	}
	logsRequests, err := s.isOn(accessLog)
	if err != nil {
		return core.Settings{}, err
	}
	logger := p.logger(level)
	memory, err := s.memoryLimit()
	if err != nil {
		return core.Settings{}, err
	}
	keepEvents, eventsSize, err := s.trackingLimits()
	if err != nil {
		return core.Settings{}, err
	}
	return core.Settings{
		Config:            s.list(configPaths),
		Watch:             watching,
		Plugins:           p.pluginOptions(s, logger),
		Report:            p.noteFindings,
		Data:              s.text(dataDir),
		HTTP:              s.text(httpAddr),
		HTTPS:             s.text(httpsAddr),
		Admin:             s.text(adminAddr),
		AdminTLSCert:      s.text(adminCert),
		AdminTLSKey:       s.text(adminKey),
		TLSCert:           s.text(tlsCert),
		TLSKey:            s.text(tlsKey),
		CAFile:            s.text(caFile),
		Proxy:             s.text(proxyURL),
		Secrets:           s.secretPaths(),
		AdminToken:        tokenFromEnvironment(),
		MaxBody:           size,
		MaxMemory:         memory,
		AllowDestinations: s.list(destinations),
		TrackFor:          keepEvents,
		TrackSize:         eventsSize,
		Logger:            logger,
		AccessLog:         logsRequests,
	}, nil
}
