package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/internal/variant"
)

// pluginFaults install other versions of the store and the processor, with the commands that an operator uses.
var pluginFaults = []fault{
	{"upgrade the store", 0, onBadger, livesOn, upgradePlugin(variant.Store)},
	{"upgrade the store, and roll back", 0, onBadger, livesOn, upgradeAndRollBack(variant.Store)},
	{"upgrade to a store that crashes as it opens", 0, onBadger, livesOn, refusedUpgrade(variant.Store, variant.Crashes, "plugin badger")},
	{"upgrade to a store that crashes soon", 0, onBadger, livesOn, upgradeToCrashLoop(variant.Store)},
	{"kill the store after a refused upgrade", 1, onBadger, livesOn, killAfterRefusal(variant.Store)},
	{"kill esb as it upgrades the store", 1, onBadger, restarts, killDuringUpgrade(variant.Store)},
	{"kill esb while a new store hangs", 1, onBadger, restarts, killDuringHang},
	{"upgrade the processor", 0, onBadger, livesOn, upgradePlugin(variant.Processor)},
	{"upgrade the processor, and roll back", 0, onBadger, livesOn, upgradeAndRollBack(variant.Processor)},
	{"upgrade to a processor that crashes as it opens", 0, onBadger, livesOn, refusedUpgrade(variant.Processor, variant.Crashes, "plugin forwarding")},
	{"upgrade to a processor that crashes soon", 0, onBadger, livesOn, upgradeToCrashLoop(variant.Processor)},
	{"kill the processor after a refused upgrade", 1, onBadger, livesOn, killAfterRefusal(variant.Processor)},
	{"kill esb as it upgrades the processor", 1, onBadger, restarts, killDuringUpgrade(variant.Processor)},
}

// hangs each last until esb gives up on the plugin, after 30 s.
var hangs = []fault{
	{"upgrade to a store that hangs", 0, onBadger, livesOn, refusedUpgrade(variant.Store, variant.Hangs, "did not open within")},
	{"upgrade to a store that hangs with the lock", 0, onBadger, livesOn, refusedUpgrade(variant.Store, variant.HangsWithLock, "did not open within")},
	{"upgrade to a processor that hangs", 0, onBadger, livesOn, refusedUpgrade(variant.Processor, variant.Hangs, "made no processor within")},
}

// exitRefused is the exit code of a command that has changed nothing.
const exitRefused = 2

// versions is the state of the upgrades.
type versions struct {
	// built is the program that variants are made from, once one has been needed.
	built string
	made  int
	// good has each plugin's version that works and is installed between faults. A bundled one's is "".
	good map[string]string
	// reloadTook is how long the last reload took.
	reloadTook time.Duration
}

func upgradePlugin(plugin string) injection {
	return func(_ context.Context, r *rig) error {
		v, err := r.upgrade(plugin)
		r.versions.good[plugin] = v.Version
		return err
	}
}

func upgradeAndRollBack(plugin string) injection {
	return func(ctx context.Context, r *rig) error {
		if _, err := r.upgrade(plugin); err != nil {
			return err
		}
		return r.flowAndRollBack(ctx, plugin)
	}
}

// refusedUpgrade requires messages to flow again before the operator has done anything.
func refusedUpgrade(plugin string, flaw variant.Flaw, reason string) injection {
	return func(ctx context.Context, r *rig) error {
		if err := r.upgradeInVain(plugin, flaw, reason); err != nil {
			return err
		}
		return r.flowAndRollBack(ctx, plugin)
	}
}

// upgradeToCrashLoop rolls back at some moment after the new version's second crash.
func upgradeToCrashLoop(plugin string) injection {
	return func(_ context.Context, r *rig) error {
		v, err := r.installVariant(plugin, variant.CrashesSoon)
		if err != nil {
			return err
		}
		defer func() { r.ledger.allowCrashes(v.TimesShown()) }()
		result, err := r.install.Run("reload", "--admin", r.esb.Admin)
		if err != nil {
			return err
		}
		// On a slow machine, the first crash can come before the last store has opened.
		crashedEarly := result.Exit == exitRefused && v.TimesShown() > 0
		if result.Exit != 0 && !crashedEarly {
			return fmt.Errorf("esb reload: %v", result)
		}
		if !crashedEarly && !harness.Until(func() bool { return v.TimesShown() >= 2 }) {
			return errors.New("the new version is not started again after its crash")
		}
		r.sleepUpTo(time.Second)
		return r.rollBack(plugin)
	}
}

// killAfterRefusal first installs a version that works, so that the refused one takes the place of its file.
func killAfterRefusal(plugin string) injection {
	return func(ctx context.Context, r *rig) error {
		if err := upgradePlugin(plugin)(ctx, r); err != nil {
			return err
		}
		if err := r.upgradeInVain(plugin, variant.Crashes, "plugin "+plugin); err != nil {
			return err
		}
		if err := r.esb.KillPlugin(plugin); err != nil {
			return err
		}
		if err := r.awaitVersion(plugin, r.versions.good[plugin]); err != nil {
			return err
		}
		return r.flowAndRollBack(ctx, plugin)
	}
}

func killDuringUpgrade(plugin string) injection {
	return func(ctx context.Context, r *rig) error {
		v, err := r.installVariant(plugin, variant.None)
		if err != nil {
			return err
		}
		if err := signalTo(r.esb.PID(), syscall.SIGHUP); err != nil {
			return err
		}
		r.sleepUpTo(max(r.versions.reloadTook, 200*time.Millisecond))
		if err := killThen(nil)(ctx, r); err != nil {
			return err
		}
		if err := r.awaitVersion(plugin, v.Version); err != nil {
			return err
		}
		return r.flowAndRollBack(ctx, plugin)
	}
}

// killDuringHang rolls back while no esb runs, since the next start would hang too.
func killDuringHang(ctx context.Context, r *rig) error {
	v, err := r.installVariant(variant.Store, variant.HangsWithLock)
	if err != nil {
		return err
	}
	if err := signalTo(r.esb.PID(), syscall.SIGHUP); err != nil {
		return err
	}
	if !harness.Until(func() bool { return v.TimesShown() > 0 }) {
		return errors.New("the new version is not opened")
	}
	r.last()
	rollBack := func(r *rig) error {
		_, err := r.operate(0, "plugin", "rollback", variant.Store)
		return err
	}
	if err := killThen(rollBack)(ctx, r); err != nil {
		return err
	}
	return r.awaitVersion(variant.Store, r.versions.good[variant.Store])
}

// upgrade installs a version that works, and has esb run it.
func (r *rig) upgrade(plugin string) (variant.Variant, error) {
	v, err := r.installVariant(plugin, variant.None)
	if err != nil {
		return v, err
	}
	if err := r.reload(); err != nil {
		return v, err
	}
	return v, r.awaitVersion(plugin, v.Version)
}

// upgradeInVain installs a flawed version, which the reload must refuse for the given reason.
func (r *rig) upgradeInVain(plugin string, flaw variant.Flaw, reason string) error {
	v, err := r.installVariant(plugin, flaw)
	if err != nil {
		return err
	}
	shownBefore := v.TimesShown()
	said, err := r.operate(exitRefused, "reload", "--admin", r.esb.Admin)
	if err != nil {
		return err
	}
	if !strings.Contains(said, reason) || v.TimesShown() == shownBefore {
		return fmt.Errorf("the reload is refused, but not for a version that %s: %s", flaw, said)
	}
	return r.awaitVersion(plugin, r.versions.good[plugin])
}

func (r *rig) installVariant(plugin string, flaw variant.Flaw) (variant.Variant, error) {
	r.versions.made++
	v := variant.Variant{Plugin: plugin, Version: fmt.Sprintf("2.%d.0", r.versions.made), Flaw: flaw}
	v.Tally = filepath.Join(r.dir, v.Version+".tally")
	if r.versions.built == "" {
		built, err := variant.Build(filepath.Join(r.dir, "variant"))
		if err != nil {
			return v, err
		}
		r.versions.built = built
	}
	program := filepath.Join(r.dir, "new-version")
	if err := v.Write(r.versions.built, program); err != nil {
		return v, err
	}
	args := []string{"plugin", "install", program}
	// The check at install makes each processor, and so would keep these two from esb.
	if plugin == variant.Processor && (flaw == variant.Hangs || flaw == variant.Crashes) {
		args = append(args, "--force")
	}
	_, err := r.operate(0, args...)
	return v, err
}

func (r *rig) flowAndRollBack(ctx context.Context, plugin string) error {
	if err := r.flow(ctx, settle); err != nil {
		return err
	}
	return r.rollBack(plugin)
}

func (r *rig) rollBack(plugin string) error {
	if _, err := r.operate(0, "plugin", "rollback", plugin); err != nil {
		return err
	}
	if err := r.reload(); err != nil {
		return err
	}
	return r.awaitVersion(plugin, r.versions.good[plugin])
}

// awaitVersion waits until a plugin has one process, which runs that version. It asks the kernel rather than esb.
func (r *rig) awaitVersion(plugin, version string) error {
	var running []string
	reached := harness.Until(func() bool {
		running = r.runningVersions(plugin)
		return slices.Equal(running, []string{version}) || r.esb.Exited()
	})
	if r.esb.Exited() {
		return errExited
	}
	if !reached {
		return fmt.Errorf("the processes of %s run the versions %q, and there should be one with %q", plugin, running, version)
	}
	return nil
}

// runningVersions passes over a process that ends meanwhile.
func (r *rig) runningVersions(plugin string) []string {
	var running []string
	pids, _ := r.esb.Descendants() // It fails only without /proc, which setUp has used.
	for _, pid := range pids {
		commandLine, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if !strings.Contains(string(commandLine), "\x00plugin-serve\x00"+plugin+"\x00") {
			continue
		}
		v, err := variant.OfProcess(pid)
		if err == nil {
			running = append(running, v.Version)
		}
	}
	return running
}
