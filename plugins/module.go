package plugins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/internal/userfile"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/wasm"
)

const (
	wasmSuffix    = ".wasm"
	maxModuleSize = 256 << 20
	// cacheFolder holds compiled modules. It is in the plugins directory because it is as trusted as a plugin.
	cacheFolder = ".cache"
)

func isWasm(path string) bool {
	return strings.EqualFold(filepath.Ext(path), wasmSuffix) || userfile.IsWasm(path)
}

// load opens a module or a program. Its errors give the cause, and leave the file to the caller.
func (s scanner) load(path string, module bool) (*Plugin, error) {
	if module {
		return s.loadModule(path)
	}
	m, err := describe(context.Background(), path)
	if err == nil && m.Description.Kind == sdk.KindMediator {
		err = errors.New("it is a mediator, which runs only as Wasm")
	}
	if err != nil {
		return nil, err
	}
	return newPlugin(m, originInstalled, path, s.Logger), nil
}

func (s scanner) loadModule(path string) (*Plugin, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, userfile.WithoutPath(err)
	case !info.Mode().IsRegular() || info.Size() > maxModuleSize:
		return nil, fmt.Errorf("it is no regular file of up to %s", units.Size(maxModuleSize))
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, userfile.WithoutPath(err)
	}
	options := wasm.Options{Timeout: s.WasmTimeout, Memory: s.WasmMemory, Logger: cmp.Or(s.Logger, slog.Default())}
	if s.Dir != "" {
		options.CacheDir = filepath.Join(s.Dir, cacheFolder)
	}
	module, err := wasm.Load(binary, options)
	if err != nil {
		return nil, err
	}
	if err := validate(module.Description); err != nil {
		return nil, errors.Join(err, module.Close())
	}
	p := loaded(module.Plugin, originInstalled, path, module.Close)
	p.Module = module
	return p, nil
}
