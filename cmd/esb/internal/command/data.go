package command

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/core"
	"github.com/esb/esb/internal/adminapi"
)

const (
	progressEvery = 100 * time.Millisecond
	// shownLostIDs is how many of a store's lost IDs are printed as text. JSON has all that are known.
	shownLostIDs = 10
)

func (p *program) dataCommand() *cli.Command {
	dataFlags := func(own ...cli.Flag) []cli.Flag { return append(withJSON(own...), flags(dataDir, pluginsDir)...) }
	return &cli.Command{
		Name:        "data",
		Usage:       "check, salvage, back up and restore a data directory",
		Description: describe("", "esb data backup esb.backup", "esb data check"),
		Subcommands: []*cli.Command{{
			Name:        "check",
			Usage:       "read all of a data directory, and name each damaged file",
			Description: describe("It changes no file, and works while the server runs. Exits with 1 if there is damage.", "esb data check --data /var/lib/esb/data"),
			Flags:       dataFlags(),
			Action:      action(p.checkData),
		}, {
			Name:  "salvage",
			Usage: "copy all that is readable to a new data directory",
			Description: describe("Stop the server first. It changes nothing in the old directory, and says what it could not recover.\nExits with 0 if the new directory was made.",
				"esb data salvage --to .esb/salvaged"),
			Flags:  dataFlags(&cli.StringFlag{Name: "to", Usage: "the `DIR` to make, which is new or empty"}),
			Action: action(p.salvageData),
		}, {
			Name:      "backup",
			Usage:     "write the messages, processors' states and deployments to a file",
			ArgsUsage: "FILE",
			Description: describe("It works while the server runs, on its machine and as its user. The file holds messages with their credentials.\nAn earlier backup of that name is replaced only once the new one is whole.",
				"esb data backup esb.backup"),
			Flags:  dataFlags(),
			Action: action(p.backUpData),
		}, {
			Name:        "restore",
			Usage:       "fill a new or empty data directory from a backup",
			ArgsUsage:   "FILE",
			Description: describe("Messages that were delivered since the backup are delivered again.", "esb data restore esb.backup --data .esb/restored"),
			Flags:       dataFlags(),
			Action:      action(p.restoreData),
		}},
	}
}

// runDataJob gives work its plugins and its progress bar, and ends it at a signal.
func (p *program) runDataJob(c *cli.Context, s settings, progress func(done, total int64) string, work func(context.Context, core.DataJob) (core.DataReport, error)) (core.DataReport, error) {
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	plugins := p.host(s, p.logger(slog.LevelWarn))
	defer plugins.Close()
	var shownAt time.Time
	job := core.DataJob{Dir: s.text(dataDir), Plugins: plugins, Progress: func(done, total int64) {
		if time.Since(shownAt) >= progressEvery {
			shownAt = time.Now()
			p.status(progress(done, total))
		}
	}}
	report, err := work(ctx, job)
	p.status("")
	if _, refused := errors.AsType[core.DataPathError](err); refused {
		return report, usageError{err}
	}
	if err != nil && ctx.Err() != nil {
		return report, errors.New("interrupted; nothing was changed")
	}
	return report, err
}

func messagesBar(verb string) func(done, total int64) string {
	return func(done, total int64) string {
		return bar(verb, adminapi.Progress{Done: done, Total: total}) + " messages"
	}
}

func restoreBar(done, total int64) string {
	return bar("restored", adminapi.Progress{Done: done >> 20, Total: total >> 20}) + " MiB"
}

func (p *program) checkData(c *cli.Context, s settings) error {
	found, err := p.runDataJob(c, s, messagesBar("checked"), func(ctx context.Context, job core.DataJob) (core.DataReport, error) {
		return job.Check(ctx)
	})
	if err != nil {
		return err
	}
	err = p.result(c, found, func(r *report) {
		r.data(found)
		if len(found.Damage) == 0 {
			r.line("no damage in %s", s.text(dataDir))
		}
	})
	if len(found.Damage) > 0 {
		return fmt.Errorf("%s is damaged, and no file was changed. %s", s.text(dataDir), wayOut(found))
	}
	return err
}

func wayOut(found core.DataReport) string {
	if found.Running {
		return "Let esb deliver what it still can, and then stop it; " + core.DataWayOut
	}
	return "Put back any file that was moved. Otherwise, " + core.DataWayOut
}

func (p *program) salvageData(c *cli.Context, s settings) error {
	to := c.String("to")
	if to == "" {
		return usagef("name the new directory; write esb data salvage --to DIR")
	}
	found, err := p.runDataJob(c, s, messagesBar("salvaged"), func(ctx context.Context, job core.DataJob) (core.DataReport, error) {
		return job.Salvage(ctx, to)
	})
	if err != nil {
		return err
	}
	return p.result(c, found, func(r *report) {
		r.data(found)
		r.line("salvaged %s; start esb with --data %s", countMessages(found), shellWord(to))
	})
}

func (p *program) backUpData(c *cli.Context, s settings) error {
	file := c.Args().First()
	found, err := p.runDataJob(c, s, messagesBar("backed up"), func(ctx context.Context, job core.DataJob) (core.DataReport, error) {
		return job.Backup(ctx, file)
	})
	if err != nil {
		return fmt.Errorf("no backup was made: %w", err)
	}
	err = p.result(c, found, func(r *report) {
		r.data(found)
		if len(found.Damage) == 0 {
			r.line("backed up %s to %s", countMessages(found), file)
		}
	})
	if len(found.Damage) > 0 {
		return fmt.Errorf("no backup was made: %s is damaged. %s", s.text(dataDir), wayOut(found))
	}
	return err
}

func (p *program) restoreData(c *cli.Context, s settings) error {
	found, err := p.runDataJob(c, s, restoreBar, func(ctx context.Context, job core.DataJob) (core.DataReport, error) {
		return job.Restore(ctx, c.Args().First())
	})
	if err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	return p.result(c, found, func(r *report) {
		r.data(found)
		r.line("restored %s to %s, from a backup of %s", countMessages(found), s.text(dataDir), when(found.At))
	})
}

func countMessages(found core.DataReport) string {
	var messages int64
	for _, s := range found.Stores {
		messages += s.Messages
	}
	return count(messages, "message")
}

func (r *report) data(found core.DataReport) {
	var rows [][]string
	for _, s := range found.Stores {
		lost := ""
		if s.Uncertain {
			lost = fmt.Sprintf("%d, uncertain", s.Lost)
		} else if s.Lost > 0 {
			lost = fmt.Sprint(s.Lost)
		}
		rows = append(rows, []string{s.Name, s.Class, fmt.Sprint(s.Messages), lost})
	}
	if rows != nil {
		r.table([]string{"STORE", "CLASS", "MESSAGES", "LOST"}, rows)
	}
	for _, d := range found.Damage {
		r.line("damaged: %s %s", d.File, d.Problem)
	}
	for _, s := range found.Stores {
		if len(s.LostIDs) > shownLostIDs {
			r.line("lost from %s: %s, and more that --json lists", s.Name, strings.Join(s.LostIDs[:shownLostIDs], ", "))
		} else if len(s.LostIDs) > 0 {
			r.line("lost from %s: %s", s.Name, strings.Join(s.LostIDs, ", "))
		}
		if s.Uncertain {
			r.line("uncertain: the latest list of the messages in %s is gone, so more may be lost, and some may have been delivered already", s.Name)
		}
	}
	if len(found.NotIncluded) > 0 {
		r.line("not included, since their messages are outside the data directory: %s", strings.Join(found.NotIncluded, ", "))
	}
	for _, note := range found.Notes {
		r.line("note: %s", note)
	}
}
