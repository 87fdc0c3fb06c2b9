package host

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

// The check at install opens no store, so the first sign of a bad version can be a start that fails
// or hangs. Whoever sees that may not know of the install, so it names the way back.

// slowOpen is how long a new version may take to open before esb warns.
const slowOpen = 10 * time.Second

// adviseRollback has a program's stores and sources name the rollback when they do not open.
func (p *Plugin) adviseRollback() {
	if p.OpenStore != nil {
		p.OpenStore = withAdvice(p, p.OpenStore)
	}
	if p.OpenSource != nil {
		p.OpenSource = withAdvice(p, p.OpenSource)
	}
}

func withAdvice[Config, Opened any](p *Plugin, open func(context.Context, Config) (Opened, error)) func(context.Context, Config) (Opened, error) {
	advice := fmt.Sprintf("this version of the plugin has not run here yet, and `esb plugin rollback %s` puts back the one before", p.Name)
	warn := func() {
		if p.isUntriedUpgrade() {
			p.supervisor.logger.Warn("a store is slow to open; "+advice, "waited", p.supervisor.slowOpen)
		}
	}
	return func(ctx context.Context, config Config) (Opened, error) {
		timer := time.AfterFunc(p.supervisor.slowOpen, warn)
		opened, err := open(ctx, config)
		timer.Stop()
		if err != nil && p.isUntriedUpgrade() {
			err = fmt.Errorf("%w; %s", err, advice)
		}
		return opened, err
	}
}

// isUntriedUpgrade reports whether there is a version to go back to, and no server has run with this
// one. Once one has, a failure has another cause, and the earlier version may not read the data.
func (p *Plugin) isUntriedUpgrade() bool {
	dir, file := filepath.Split(p.Path)
	if !exists(filepath.Join(dir, previousFolder, file)) {
		return false
	}
	runs, _ := Runs(dir)
	return !slices.ContainsFunc(runs, func(run Run) bool { return slices.Contains(run.Plugins, loadedOf(p)) })
}
