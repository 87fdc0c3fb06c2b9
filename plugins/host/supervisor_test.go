package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/need"
)

func TestEveryAcceptedRecordWasWrittenThoughThePluginIsKilledUnderLoad(t *testing.T) {
	p, log := bundledPlugin(t, shelfPlugin.Description)
	dir := t.TempDir()
	s := open(t, p, sdk.StoreConfig{Dir: dir, Params: sdk.Params{"latency": "2ms"}})

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var accepted sync.Map
	var count atomic.Int64
	var wg sync.WaitGroup
	for caller := range 32 {
		wg.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				id := fmt.Sprint(caller, "-", n)
				if err := put(context.Background(), s, id); err != nil {
					wantIs(t, err, sdk.ErrUnavailable)
					time.Sleep(time.Millisecond)
					continue
				}
				accepted.Store(id, true)
				count.Add(1)
			}
		})
	}
	for kills := range int64(4) {
		eventually(t, "the plugin is back", func() bool { return p.Restarts() == kills })
		goal := count.Load() + 300
		eventually(t, "writes are accepted", func() bool { return count.Load() > goal })
		if kills < 3 {
			log.signal(t, syscall.SIGKILL)
		}
	}
	stop()
	wg.Wait()

	journal, err := os.ReadFile(filepath.Join(dir, "journal"))
	must(t, err)
	for id := range strings.FieldsSeq(string(journal)) {
		accepted.Delete(id)
	}
	for id := range accepted.Range {
		t.Errorf("%s was accepted and not written", id)
	}
	wantText(t, log, "signal: killed", "restart_in=50ms")
}

func TestCallCutByACrashIsUnknownAndTheCrashIsLogged(t *testing.T) {
	s, log := openShelfStore(t, nil)
	err := put(t.Context(), s, "panic")
	wantIs(t, err, sdk.ErrUnavailable)
	wantText(t, err, "outcome is unknown")
	log.await(t, `level=ERROR msg="plugin output" plugin=shelf line="panic: the shelf fell`)
	log.await(t, `exit status 2, after writing \"panic: the shelf fell`)
}

func TestOldConsumerNeverReachesTheNewProcess(t *testing.T) {
	s, log := openShelfStore(t, nil)
	must(t, put(t.Context(), s, "old"))
	old := consume(t, s, "")
	receipts := take(t, old, "old")
	waiting := inBackground(t, func() error { _, err := old.Receive(t.Context(), 1); return err })

	log.signal(t, syscall.SIGKILL)
	wantIs(t, waiting(), sdk.ErrUnavailable)
	eventually(t, "the consumer is revoked", func() bool { return isClosed(old.(sdk.Revocable).Revoked()) })
	eventually(t, "the store is back", func() bool { return put(t.Context(), s, "new") == nil })
	if fresh := take(t, consume(t, s, ""), "new"); !slices.Equal(fresh, receipts) {
		t.Fatalf("the receipts %v and %v should collide", fresh, receipts)
	}
	wantIs(t, old.Ack(t.Context(), receipts), sdk.ErrUnavailable)
	wantIs(t, old.Release(t.Context(), receipts), sdk.ErrUnavailable)
	must(t, old.Close())
	find(t, s, "new")
}

func TestStoreThatWillNotReopenIsUnavailableUntilItDoes(t *testing.T) {
	t.Parallel()
	p, log := bundledPlugin(t, shelfPlugin.Description)
	dir := t.TempDir()
	s, other := open(t, p, sdk.StoreConfig{Dir: dir}), open(t, p, sdk.StoreConfig{})
	refusal := filepath.Join(dir, "refuse")
	must(t, os.WriteFile(refusal, []byte("the files are locked"), 0o600))
	if _, err := p.OpenStore(t.Context(), sdk.StoreConfig{Dir: dir}); err == nil || err.Error() != "the files are locked" {
		t.Errorf("got %v", err)
	}

	log.signal(t, syscall.SIGKILL)
	log.await(t, "the files are locked")
	_, countErr := s.Count(t.Context())
	_, consumeErr := s.Consume(t.Context(), sdk.ConsumerConfig{})
	for _, err := range []error{countErr, consumeErr, put(t.Context(), s, "a")} {
		wantIs(t, err, sdk.ErrUnavailable)
		wantText(t, err, "the files are locked")
	}
	eventually(t, "the other store is back", func() bool { return put(t.Context(), other, "a") == nil })
	must(t, os.Remove(refusal))
	eventually(t, "the store is back", func() bool { return put(t.Context(), s, "a") == nil })
}

// obstructed writes a program that is the shelf, but first runs what the test has put in a file.
func obstructed(t *testing.T) (path string, obstruct func(commands string)) {
	dir := t.TempDir()
	inner := binary(t, filepath.Join(dir, "inner"), shelfPlugin.Description)
	first := script(t, filepath.Join(dir, "first"), "")
	path = script(t, filepath.Join(dir, "shelf"), fmt.Sprintf(`. '%s'; exec '%s' "$@"`, first, inner))
	return path, func(commands string) { script(t, first, commands) }
}

func TestRestartsBackOff(t *testing.T) {
	t.Parallel()
	path, obstruct := obstructed(t)
	log := newTranscript(t)
	p, err := Open(path, log.logger())
	must(t, err)
	defer p.Close()
	s := open(t, p, sdk.StoreConfig{})

	obstruct("echo no licence >&2; exit 3")
	log.signal(t, syscall.SIGKILL)
	log.await(t, `exit status 3, after writing \"no licence\"" restart_in=200ms`)
	obstruct("")
	eventually(t, "the store is back", func() bool { return put(t.Context(), s, "a") == nil })
	if p.Restarts() != 1 {
		t.Errorf("%d restarts", p.Restarts())
	}
}

func TestRestartRunsTheVersionThatWasRunningWhateverIsInstalled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := binary(t, filepath.Join(dir, "shelf"), shelfPlugin.Description)
	log := newTranscript(t)
	p, err := Open(path, log.logger())
	must(t, err)
	defer p.Close()
	s := open(t, p, sdk.StoreConfig{})

	for i, change := range []func(){
		func() { script(t, path, "exit 3") },
		func() { must(t, os.Remove(path)) },
		func() { must(t, os.Remove(dir)) }, // which also shows that no copy is left in it
	} {
		change()
		log.signal(t, syscall.SIGKILL)
		eventually(t, "the plugin is back", func() bool { return p.Restarts() == int64(i+1) })
		eventually(t, "the store is back", func() bool { return put(t.Context(), s, "a") == nil })
	}
	if strings.Contains(log.String(), "did not restart") {
		t.Error("another version was tried")
	}
}

func TestVersionThatOverwritesTheRunningOneIsNotUsedBeforeAReload(t *testing.T) {
	t.Parallel()
	path := binary(t, filepath.Join(t.TempDir(), "shelf"), shelfPlugin.Description)
	log := newTranscript(t)
	p, err := Open(path, log.logger())
	must(t, err)
	defer p.Close()
	s := open(t, p, sdk.StoreConfig{})

	next, err := os.ReadFile(binary(t, path+"2", storeNamed("shelf")))
	must(t, err)
	must(t, os.WriteFile(path, next, 0o755))
	log.signal(t, syscall.SIGKILL)
	log.await(t, "it was overwritten with the store shelf 2")
	_, err = s.Count(t.Context())
	wantIs(t, err, sdk.ErrUnavailable)
}

func TestFailedFirstStartNamesItsCauseAndIsTriedAgainOnNeed(t *testing.T) {
	path, obstruct := obstructed(t)
	p, err := Open(path, newTranscript(t).logger())
	must(t, err)
	defer p.Close()
	obstruct("echo no licence >&2; exit 3")
	_, err = p.OpenStore(t.Context(), sdk.StoreConfig{})
	wantText(t, err, path, "exit status 3", "no licence")
	obstruct("")
	open(t, p, sdk.StoreConfig{})
}

func TestStartThatHangsHoldsNeitherCallerNorClose(t *testing.T) {
	path, obstruct := obstructed(t)
	p, err := Open(path, newTranscript(t).logger())
	must(t, err)
	obstruct("sleep 60")
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = p.OpenStore(ctx, sdk.StoreConfig{})
	wantIs(t, err, context.DeadlineExceeded)
	must(t, p.Close())
}

func TestOnlyTheStartOfAnAbsenceIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p presence[int]
		began := time.Now()
		p.leave(context.Canceled)
		time.AfterFunc(time.Second, func() { p.leave(errors.New("still away")) })
		for range 3 {
			_, err := p.get(t.Context(), restartGrace)
			wantText(t, err, "still away")
		}
		if waited := time.Since(began); waited != restartGrace {
			t.Errorf("waited %v", waited)
		}
		p.arrive(t.Context(), 1)
		p.leave(context.Canceled)
		if _, err := p.get(t.Context(), 0); errors.Is(err, context.Canceled) {
			t.Error("the cause passes for the caller's own")
		}
		time.AfterFunc(time.Second, func() { p.arrive(t.Context(), 2) })
		if got, err := p.get(t.Context(), restartGrace); got != 2 {
			t.Errorf("got %d, %v", got, err)
		}
	})
}

func TestFrozenPluginHoldsNoCallerAndNoClose(t *testing.T) {
	t.Parallel()
	p, log := bundledPlugin(t, shelfPlugin.Description)
	s := open(t, p, sdk.StoreConfig{})
	c := consume(t, s, "")
	policies, policyLog := bundledPlugin(t, policyPlugin.Description)
	processor := newPolicy(t, policies, "shop")
	pids := []int{log.signal(t, syscall.SIGSTOP), policyLog.signal(t, syscall.SIGSTOP)}

	// These are large enough to fill the socket and gRPC's buffers.
	large, receipts := &sdk.Record{To: strings.Repeat("x", 3<<20)}, make([]sdk.Receipt, 200_000)
	for range 3 {
		for _, call := range []func(context.Context) error{
			func(ctx context.Context) error { return s.Append(ctx, []*sdk.Record{large})[0] },
			func(ctx context.Context) error { return c.Ack(ctx, receipts) },
			func(ctx context.Context) error { return c.Release(ctx, receipts) },
			func(ctx context.Context) error { _, err := c.Receive(ctx, 1); return err },
			func(ctx context.Context) error { _, err := s.Count(ctx); return err },
			func(ctx context.Context) error { _, err := s.Consume(ctx, sdk.ConsumerConfig{}); return err },
			func(ctx context.Context) error { _, err := p.OpenStore(ctx, sdk.StoreConfig{}); return err },
			func(ctx context.Context) error {
				_, err := processor.Decide(ctx, sdk.Delivery{Message: view.Of(large)})
				return err
			},
		} {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			wantIs(t, inBackground(t, func() error { return call(ctx) })(), context.DeadlineExceeded)
			cancel()
		}
	}
	must(t, inBackground(t, policies.Close)())
	wantIs(t, inBackground(t, c.Close)(), sdk.ErrUnavailable)
	wantIs(t, inBackground(t, p.Close)(), sdk.ErrUnavailable)
	for _, pid := range pids {
		if state := processState(t, pid); state != "" {
			t.Errorf("process %d is still in state %s", pid, state)
		}
	}
}

func TestFrozenPluginIsReplacedUnlessThatWouldLoseMessages(t *testing.T) {
	need.Slow(t, "waits for a frozen plugin's pings")
	t.Parallel()
	durable, durableLog := bundledPlugin(t, shelfPlugin.Description)
	description := shelfPlugin.Description
	description.Capabilities = nil
	volatile, volatileLog := bundledPlugin(t, description)
	var stores []store
	for _, p := range []*Plugin{durable, volatile} {
		p.supervisor.patience = min(p.supervisor.patience, 2)
		stores = append(stores, open(t, p, sdk.StoreConfig{}))
	}
	must(t, put(t.Context(), stores[1], "kept"))
	volatileLog.signal(t, syscall.SIGSTOP)
	durableLog.signal(t, syscall.SIGSTOP)

	durableLog.await(t, "killed for not answering")
	eventually(t, "the durable store is back", func() bool { return put(t.Context(), stores[0], "a") == nil })
	volatileLog.await(t, "plugin does not answer")
	volatileLog.signal(t, syscall.SIGCONT)
	volatileLog.await(t, "plugin answers again")
	find(t, stores[1], "kept")
}

func TestPluginOutlastsTerminationSignalsAndCloseLeavesNothing(t *testing.T) {
	goroutines := runtime.NumGoroutine()
	p, log := bundledPlugin(t, shelfPlugin.Description)
	s := open(t, p, sdk.StoreConfig{})
	consume(t, s, "")
	log.signal(t, syscall.SIGINT)
	pid := log.signal(t, syscall.SIGTERM)
	must(t, put(t.Context(), s, "a"))
	if runtime.GOOS == "linux" {
		argv, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		must(t, err)
		wantText(t, string(argv), self(t)+"\x00plugin-serve\x00shelf\x00store")
	}

	must(t, p.Close())
	wantText(t, log, "shelf closed")
	if processState(t, pid) != "" || p.Restarts() != 0 || strings.Contains(log.String(), "ERROR") {
		t.Error("the plugin did not end in good order")
	}
	_, err := p.OpenStore(t.Context(), sdk.StoreConfig{})
	wantIs(t, err, sdk.ErrUnavailable)
	eventually(t, "its goroutines have ended", func() bool { return runtime.NumGoroutine() <= goroutines })
}

func startHost(t *testing.T, program string, env ...string) (*exec.Cmd, *transcript) {
	log := newTranscript(t)
	cmd := exec.CommandContext(t.Context(), program)
	cmd.Env = append(append(os.Environ(), "TEST_AS_HOST=true"), env...)
	cmd.Stdout, cmd.Stderr = log, log
	// A program that was just written is busy while any process forked meanwhile has yet to exec.
	if err := cmd.Start(); errors.Is(err, syscall.ETXTBSY) {
		return startHost(t, program, env...)
	} else {
		must(t, err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	log.await(t, "ready")
	return cmd, log
}

func TestPluginDiesWithItsHostAndLeavesNoSocket(t *testing.T) {
	t.Run("frozen", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("only Linux has a parent-death signal")
		}
		temp, err := os.MkdirTemp("", "esb")
		must(t, err)
		defer os.RemoveAll(temp)
		host, log := startHost(t, self(t), "TMPDIR="+temp)
		pid := log.signal(t, syscall.SIGSTOP)
		must(t, host.Process.Kill())
		eventually(t, "the plugin has ended", func() bool { return processState(t, pid) == "" })
		if left, _ := os.ReadDir(temp); len(left) > 0 {
			t.Errorf("left %v", left)
		}
	})
	t.Run("behind a wrapper, which the signal does not pass", func(t *testing.T) {
		dir := t.TempDir()
		inner := binary(t, filepath.Join(dir, "inner", "shelf"), shelfPlugin.Description)
		pidFile := script(t, filepath.Join(dir, "inner", "pid"), "")
		noted := script(t, filepath.Join(dir, "inner", "noted"), fmt.Sprintf(`echo $$ > '%s'; exec '%s' "$@"`, pidFile, inner))
		script(t, filepath.Join(dir, "shelf"), fmt.Sprintf(`'%s' "$@"; exit`, noted))
		host, log := startHost(t, self(t), "TEST_DIR="+dir)
		text, err := os.ReadFile(pidFile)
		must(t, err)
		var pid int
		if _, err := fmt.Sscan(string(text), &pid); err != nil || pid == log.pids()[0] || processState(t, pid) == "" {
			t.Fatalf("process %d is not behind the wrapper: %v", pid, err)
		}
		must(t, host.Process.Kill())
		eventually(t, "the plugin has ended", func() bool { return processState(t, pid) == "" })
	})
}

func TestLongTempDirDoesNotBreakTheSocket(t *testing.T) {
	temp := filepath.Join(t.TempDir(), strings.Repeat("d", 120))
	must(t, os.Mkdir(temp, 0o700))
	t.Setenv("TMPDIR", temp)
	openShelfStore(t, nil)
}

func TestPluginGetsOnlyAllowedVariables(t *testing.T) {
	passed := []string{"TZ", "HOME", "SSL_CERT_FILE", "ESB_PLUGIN_REGION"}
	for _, name := range append([]string{"ESB_ADMIN_TOKEN", "ESB_PLUGINS", "DB_PASSWORD"}, passed...) {
		t.Setenv(name, "marked")
	}
	s, _ := openShelfStore(t, nil)
	env := find(t, s, "environment")
	for _, name := range passed {
		wantText(t, env, name+"=marked")
	}
	if strings.Count(env, "=marked") != len(passed) {
		t.Errorf("the plugin got:\n%s", env)
	}
}
