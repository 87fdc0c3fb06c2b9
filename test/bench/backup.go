package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

const backupFile = "esb.backup"

// compareBackups times intake into a store of -backlog messages, alone and during a backup. Then it times
// the other `esb data` commands, and has the restored directory deliver what the first did, in that order.
func (b *bench) compareBackups(ctx context.Context, sc scenario) error {
	r, err := b.newRig(ctx, sc, sc.subjects[0])
	defer r.close()
	if err != nil {
		return err
	}
	if err := r.control("deactivate"); err != nil {
		return err
	}
	if _, err := r.accept(b.backlog); err != nil {
		return fmt.Errorf("filling: %w", err)
	}

	var backup result
	intakes, err := b.inTurns(sc, func(i int) (intake result, err error) {
		if i == 0 {
			return r.accept(b.messages)
		}
		intake, backup, err = r.acceptDuringBackup()
		return intake, err
	})
	if err != nil {
		return err
	}
	writeRows(b.out, scenario{name: sc.name + "-intake", subjects: sc.subjects}, intakes)
	b.writeCommand(sc, "backup", backup)

	if err := b.timeCheckAndSalvage(sc, r); err != nil {
		return err
	}
	if _, err := r.deliver(r.next.first); err != nil {
		return err
	}
	return b.auditRestore(sc, r, backup.messages)
}

func (b *bench) writeCommand(sc scenario, name string, run result) {
	writeRows(b.out, scenario{name: sc.name + "-commands", subjects: []subject{{name: name}}}, [][]result{{run}})
}

// acceptDuringBackup sends for as long as a backup takes. The backup's memory includes the server's.
func (r *rig) acceptDuringBackup() (intake, backup result, err error) {
	if err := os.RemoveAll(filepath.Join(r.launch.dir, backupFile)); err != nil {
		return intake, backup, err
	}
	queued := r.next.first
	ended := make(chan error, 1)
	go func() {
		var err error
		backup, err = r.runDataCommand(queued, "backup", backupFile)
		ended <- err
	}()
	r.next.until = func() bool { return len(ended) > 0 }
	intake, err = r.accept(max(2*queued, 100_000))
	r.next.until = nil
	err = errors.Join(err, <-ended)
	backup.memory += r.sample()
	return intake, backup, err
}

func (b *bench) timeCheckAndSalvage(sc scenario, r *rig) error {
	if err := r.stop(); err != nil {
		return err
	}
	salvaged := filepath.Join(r.dir, "salvaged")
	for _, args := range [][]string{{"check"}, {"salvage", "--to", salvaged}} {
		run, err := r.runDataCommand(r.next.first, args...)
		if err != nil {
			return err
		}
		b.writeCommand(sc, args[0], run)
	}
	if err := os.RemoveAll(salvaged); err != nil {
		return err
	}
	_, err := r.start()
	return err
}

// auditRestore takes a rig that has delivered everything, and how many were queued when its last backup began.
func (b *bench) auditRestore(sc scenario, r *rig, queued int) error {
	if err := r.stop(); err != nil {
		return err
	}
	want := r.backend.takeOrder()[:queued]
	if err := os.RemoveAll(filepath.Join(r.launch.dir, ".esb")); err != nil {
		return err
	}
	restore, err := r.runDataCommand(queued, "restore", backupFile)
	if err != nil {
		return err
	}
	b.writeCommand(sc, "restore", restore)
	if _, err := r.start(); err != nil {
		return err
	}
	if _, err := r.deliver(queued); err != nil {
		return fmt.Errorf("after the restore: %w", err)
	}
	if !slices.Equal(r.backend.takeOrder()[:queued], want) {
		return errors.New("the restored directory did not deliver the same messages in the same order")
	}
	return nil
}

// runDataCommand times `esb data` on the subject's directory, which holds so many messages. Its memory
// includes mapped files.
func (r *rig) runDataCommand(messages int, args ...string) (result, error) {
	cmd := exec.CommandContext(r.ctx, r.launch.program, append([]string{"data"}, args...)...)
	cmd.Dir = r.launch.dir
	cmd.Env = append(os.Environ(), "ESB_ADMIN_TOKEN="+harness.Token)
	run := result{messages: messages, began: time.Now()}
	p, err := harness.Start(cmd, r.dir)
	if err != nil {
		return run, err
	}
	for tick := time.Tick(50 * time.Millisecond); !p.Exited(); <-tick {
		run.memory = max(run.memory, p.ResidentMemory())
	}
	run.elapsed = time.Since(run.began)
	return run, p.Wait()
}
