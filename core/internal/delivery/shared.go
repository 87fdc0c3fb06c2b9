package delivery

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

const (
	// shareEvery is how often a node asks what the others have decided.
	shareEvery   = time.Second
	shareTimeout = 5 * time.Second
	sharedFormat = 1
)

// sharedState is a state as a store keeps it for all nodes.
type sharedState struct {
	Version int `json:"version"`
	savedState
}

// publish gives the other nodes a state, or leaves that to [Loop.sync]. The caller holds control.
func (l *Loop) publish(state savedState) error {
	data, err := json.Marshal(sharedState{sharedFormat, state})
	if err == nil {
		ctx, cancel := context.WithTimeout(l.alive, shareTimeout)
		defer cancel()
		err = l.config.Shared.SaveState(ctx, l.config.Name, data)
	}
	l.unpublished = err != nil
	l.published++
	return err
}

// sync publishes this node's state if that is still owed, and else takes on the latest of any node.
func (l *Loop) sync(ctx context.Context) error {
	l.control.Lock()
	published, owed := l.published, l.unpublished && !l.stopped
	var err error
	if owed {
		err = l.publish(l.state)
	}
	l.control.Unlock()
	if owed {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, shareTimeout)
	defer cancel()
	data, err := l.config.Shared.LoadState(ctx, l.config.Name)
	if err != nil || len(data) == 0 {
		return err
	}
	var theirs sharedState
	err = json.Unmarshal(data, &theirs)
	if known := theirs.State == Active || theirs.State == Paused || theirs.State == Deactivated; err != nil || !known || theirs.Version != sharedFormat {
		return fmt.Errorf("the processor's shared state is damaged or from a newer esb; activate or deactivate it to write it again: %.200q", data)
	}

	l.control.Lock()
	defer l.control.Unlock()
	// An order that was given here meanwhile is later than what was loaded.
	if l.stopped || l.published != published || theirs.State == l.state.State && theirs.Since.Equal(l.state.Since) {
		return nil
	}
	l.log.Info("processor "+string(theirs.State)+" by its shared state", "reason", theirs.Reason)
	// The store has the state, so this node's own copy is only a convenience.
	_ = l.config.States.set(l.config.Name, theirs.savedState)
	l.become(theirs.savedState)
	return nil
}

// share follows the other nodes until the loop ends. A session that cannot do so says why.
func (l *Loop) share() {
	for sleep(l.alive, shareEvery) {
		if err := l.sync(l.alive); err != nil {
			l.log.Debug("the shared state cannot be had", "error", err)
		}
	}
}
