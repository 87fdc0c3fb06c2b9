package core

import "time"

const watchInterval = 250 * time.Millisecond

// watch reloads after each change of the files, until the runner stops.
func (r *Runner) watch() {
	for ticks := time.Tick(watchInterval); ; {
		select {
		case <-ticks:
			r.reloadIfDue()
		case <-r.running.Done():
			return
		}
	}
}

func (r *Runner) reloadIfDue() {
	r.changing.Lock()
	defer r.changing.Unlock()
	operatorHasFinished := r.awaitsOperator && !r.operator.AnyBusy()
	if r.running.Err() == nil && (r.watcher.changed() || operatorHasFinished) {
		_, _ = r.reload() // it logs how it went
	}
}
