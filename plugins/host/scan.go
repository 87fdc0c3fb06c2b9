package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/esb/esb/sdk"
)

// describeAtOnce bounds the programs and modules that a look through a folder loads at one time.
const describeAtOnce = 8

// scanner opens the plugins in folders.
type scanner struct {
	Options
	// known are the plugins of the last look, by path. One whose file is unchanged is used again.
	known        map[string]*Plugin
	descriptions *descriptions
}

func newScanner(o Options) scanner {
	return scanner{Options: o, known: map[string]*Plugin{}, descriptions: readDescriptions(o.Dir)}
}

// scan opens the wanted files of a folder, in the order of their names.
func (s scanner) scan(dir string, wanted func(path string) bool) ([]*Plugin, []error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, []error{fmt.Errorf("read the plugins directory: %w", err)}
	}
	found, problems := make([]*Plugin, len(entries)), make([]error, len(entries))
	var wg sync.WaitGroup
	turns := make(chan struct{}, describeAtOnce)
	for i, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if strings.HasPrefix(entry.Name(), ".") || !wanted(path) {
			continue
		}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			continue
		}
		turns <- struct{}{}
		wg.Go(func() {
			found[i], problems[i] = s.open(path)
			<-turns
		})
	}
	wg.Wait()
	return slices.DeleteFunc(found, func(p *Plugin) bool { return p == nil }),
		slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

func (s scanner) open(path string) (*Plugin, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// The file is looked at before it is read, so one that changes meanwhile is read again next time.
	var now stamp
	info, err := os.Stat(abs)
	if err == nil {
		now = stampOf(info)
	}
	known := s.known[abs]
	if known != nil && known.stamp == now && !known.Module.overwritten() {
		return known.share(), nil
	}
	p, err := s.load(abs, isWasm(abs))
	if err != nil {
		return nil, fmt.Errorf("%s is not an esb plugin: %w", path, err)
	}
	p.stamp = now
	p.adviseRollback()
	return p, nil
}

// load opens a module or a program. Its errors give the cause, and leave the file to the caller.
func (s scanner) load(path string, module bool) (*Plugin, error) {
	if module {
		return s.loadModule(path)
	}
	err := runnable(path)
	if err != nil {
		return nil, err
	}
	// A program that may be run but not read cannot be held, and is started from its path.
	held, _ := openExecutable(path)
	m, err := describe(context.Background(), path)
	if err == nil && m.Description.Kind == sdk.KindMediator {
		err = errors.New("it is a mediator, which runs only as Wasm")
	}
	if err != nil {
		held.close()
		return nil, err
	}
	return newPlugin(m, originInstalled, program{path: path, held: held}, s.Logger), nil
}

func closeAll(plugins []*Plugin) error {
	errs := make([]error, len(plugins))
	var wg sync.WaitGroup
	for i, p := range plugins {
		wg.Go(func() { errs[i] = p.Close() })
	}
	wg.Wait()
	return errors.Join(errs...)
}
