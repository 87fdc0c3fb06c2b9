package host

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/esb/esb/internal/atomicfile"
	"github.com/esb/esb/sdk"
)

const (
	// runsFolder has a file for each server that uses the plugins directory. A server keeps its file
	// locked, and the kernel drops the lock however the server ends. The file stays for the next install.
	runsFolder = ".runs"
	runFormat  = 1
)

// Run is a server's use of a plugins directory: all that is needed to load its configuration again.
// It holds no secret.
type Run struct {
	Format int       `json:"format"`
	At     time.Time `json:"at"`
	// Config, Data and WorkDir are absolute paths.
	Config  []string `json:"config"`
	Data    string   `json:"data"`
	WorkDir string   `json:"workDir"`
	SecretPaths
	// WasmTimeout and WasmMemory are those of [Options].
	WasmTimeout time.Duration `json:"wasmTimeout"`
	WasmMemory  int64         `json:"wasmMemory"`
	// Plugins are those that the server has loaded, whether it uses them or not.
	Plugins []Loaded `json:"plugins"`
	// Live says that the server is running now.
	Live bool `json:"-"`
}

// SecretPaths are a server's --secrets, --env-file and --users as it was given them, so a relative one
// starts from its WorkDir. They are optional in format 1.
type SecretPaths struct {
	Dir     string `json:"secrets,omitempty"`
	EnvFile string `json:"envFile,omitempty"`
	Users   string `json:"users,omitempty"`
}

// Loaded is a plugin as a server found it at its last start or reload.
type Loaded struct {
	Name    string   `json:"name"`
	Kind    sdk.Kind `json:"kind"`
	Version string   `json:"version"`
	Origin  string   `json:"origin"`
	File    stamp    `json:"file"`
}

// Is reports whether p is the same build, which a version alone does not tell.
func (l Loaded) Is(p *Plugin) bool { return l == loadedOf(p) }

func loadedOf(p *Plugin) Loaded {
	return Loaded{Name: p.Name, Kind: p.Kind, Version: p.Version, Origin: p.Origin, File: p.stamp}
}

// Recorder keeps one server's [Run] up to date. The zero value is ready. It is not for concurrent use.
type Recorder struct {
	// Secrets is noted with each run.
	Secrets SecretPaths

	name   string
	locked *os.File
}

// Record notes that a configuration now runs with some plugins. A server can run without that, as
// it must if the directory is read-only.
func (r *Recorder) Record(plugins *Plugins, config []string, data string) error {
	if plugins.Dir() == "" {
		return nil
	}
	run, err := newRun(plugins, config, data)
	if err != nil {
		return err
	}
	run.SecretPaths = r.Secrets
	dir := filepath.Join(plugins.Dir(), runsFolder)
	err = r.write(dir, run)
	if err != nil {
		// An earlier record of this server would now be untrue.
		r.Close()
		return err
	}
	for _, path := range runFiles(dir) {
		other, err := readRun(path)
		if filepath.Base(path) != r.name && !other.Live && !errors.Is(err, errLaterRun) && !errors.Is(err, fs.ErrPermission) {
			_ = os.Remove(path) // one that stays is older, and so is passed over
		}
	}
	return nil
}

func newRun(plugins *Plugins, config []string, data string) (Run, error) {
	workDir, err := os.Getwd()
	if err != nil {
		return Run{}, err
	}
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return filepath.Clean(path)
		}
		return filepath.Join(workDir, path)
	}
	run := Run{
		Format: runFormat, At: time.Now().UTC(), Data: absolute(data), WorkDir: workDir,
		WasmTimeout: plugins.options.WasmTimeout, WasmMemory: plugins.options.WasmMemory,
	}
	for _, path := range config {
		run.Config = append(run.Config, absolute(path))
	}
	for _, p := range plugins.List() {
		if !p.Shadowed {
			run.Plugins = append(run.Plugins, loadedOf(p))
		}
	}
	return run, nil
}

// write locks the new file before it has its name, so that a live server never looks stopped.
func (r *Recorder) write(dir string, run Run) error {
	err := os.MkdirAll(dir, 0o755)
	if err != nil {
		return err
	}
	if r.name == "" {
		r.name = rand.Text() + ".json"
	}
	f, err := os.CreateTemp(dir, ".run-")
	if err != nil {
		return err
	}
	// Where there are no locks, the server looks stopped, and its configuration is still known.
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	err = errors.Join(json.NewEncoder(f).Encode(run), f.Chmod(0o644), f.Sync())
	if err == nil {
		err = os.Rename(f.Name(), filepath.Join(dir, r.name))
	}
	if err != nil {
		return errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	r.Close()
	r.locked = f
	return atomicfile.SyncDir(dir)
}

// Close marks the server as stopped.
func (r *Recorder) Close() {
	if r.locked != nil {
		// A process that is being started has a copy of the file for a moment, which would keep the lock.
		_ = syscall.Flock(int(r.locked.Fd()), syscall.LOCK_UN)
		_ = r.locked.Close()
		r.locked = nil
	}
}

// Runs returns the run of a plugins directory that was recorded last, and then any others that are
// live. The error names the records that could not be read.
func Runs(dir string) ([]Run, error) {
	var runs []Run
	var errs []error
	for _, path := range runFiles(filepath.Join(dir, runsFolder)) {
		run, err := readRun(path)
		if err == nil {
			runs = append(runs, run)
		} else if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, fmt.Errorf("read %s: %w", path, err))
		}
	}
	if len(runs) == 0 {
		return nil, errors.Join(errs...)
	}
	slices.SortFunc(runs, func(a, b Run) int { return b.At.Compare(a.At) })
	older := slices.DeleteFunc(runs[1:], func(run Run) bool { return !run.Live })
	return runs[:1+len(older)], errors.Join(errs...)
}

func runFiles(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

var errLaterRun = errors.New("a later release of esb wrote it")

func readRun(path string) (Run, error) {
	f, err := os.Open(path)
	if err != nil {
		return Run{}, err
	}
	defer f.Close()
	text, err := io.ReadAll(f)
	if err != nil {
		return Run{}, err
	}
	run := Run{Live: errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)}
	if !run.Live && wasReplaced(f, path) {
		// Its server has just reloaded, and holds the lock of the new file.
		return readRun(path)
	}
	err = json.Unmarshal(text, &run)
	switch {
	case run.Format > runFormat:
		return run, errLaterRun
	case err != nil || len(run.Config) == 0:
		return run, errors.New("it is damaged; the next start or reload replaces it")
	}
	return run, nil
}

func wasReplaced(f *os.File, path string) bool {
	opened, errOpened := f.Stat()
	now, errNow := os.Stat(path)
	return errOpened == nil && errNow == nil && !os.SameFile(opened, now)
}
