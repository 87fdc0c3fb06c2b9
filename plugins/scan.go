package plugins

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// describeAtOnce bounds the programs and modules that a look through a folder loads at one time.
const describeAtOnce = 8

// scanner opens the plugins in folders.
type scanner struct {
	Options
	// known are the plugins of the last look, by path. One whose file is unchanged is used again.
	known map[string]*Plugin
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
	info, _ := os.Stat(abs)
	if known := s.known[abs]; known != nil && info != nil && known.isFile(info) {
		return known.share(), nil
	}
	p, err := s.load(abs, isWasm(abs))
	if err != nil {
		return nil, fmt.Errorf("%s is not an esb plugin: %w", path, err)
	}
	p.file = info
	return p, nil
}

func (p *Plugin) isFile(now fs.FileInfo) bool {
	return p.file != nil && os.SameFile(p.file, now) && p.file.Size() == now.Size() && p.file.ModTime().Equal(now.ModTime())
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
