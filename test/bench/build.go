package main

import (
	"context"
	"fmt"
	"path/filepath"

	broker "github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
)

// build makes a subject's program and plugin, unless they are there.
func (b *bench) build(ctx context.Context, sub subject) (err error) {
	switch {
	case sub.pkg == "" || b.programs[sub.pkg] != "":
	case sub.pkg == camelClass:
		b.programs[sub.pkg], err = broker.Compile(ctx, camelClass, camelSource, camelArtifacts...)
	default:
		b.programs[sub.pkg], err = build.Plain(b.work, sub.pkg)
	}
	if err != nil {
		delete(b.programs, sub.pkg)
	} else if sub.plugin != "" && b.plugins[sub.plugin] == "" {
		err = b.install(sub)
	}
	return err
}

// install builds a subject's plugin, and has its esb install it in a directory of its own.
func (b *bench) install(sub subject) (err error) {
	dir := filepath.Join(b.work, "plugins-"+filepath.Base(sub.plugin))
	file := dir + ".wasm"
	if sub.wasm {
		err = build.Wasm(file, sub.plugin)
	} else {
		// Not beside esb, where every subject would find it.
		file, err = build.Plain(filepath.Join(b.work, "built"), sub.plugin)
	}
	if err != nil {
		return err
	}
	result, err := harness.Install{Program: b.programs[sub.pkg], Dir: b.work}.Run("plugin", "install", file, "--plugins", dir)
	if err == nil && result.Exit != 0 {
		err = fmt.Errorf("install %s: %v", sub.plugin, result)
	}
	b.plugins[sub.plugin] = dir
	return err
}
