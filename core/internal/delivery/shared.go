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

// publish gives the other nodes a state.
func (l *Loop) publish(state savedState) error {
	state.Unshared = false
	data, err := json.Marshal(sharedState{sharedFormat, state})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(l.alive, shareTimeout)
	defer cancel()
	return l.config.Shared.SaveState(ctx, l.config.Name, data)
}

// sync takes on the shared state, unless this node has a later one that it could not share before.
func (l *Loop) sync(ctx context.Context) error {
	l.control.Lock()
	orders := l.orders
	l.control.Unlock()
	theirs, err := l.loadShared(ctx)
	if err != nil {
		return err
	}

	l.control.Lock()
	defer l.control.Unlock()
	switch ours := l.state; {
	case l.stopped || l.orders != orders:
		// An order that was given here meanwhile is later than what was loaded.
		return nil
	case ours.Unshared && !theirs.Since.After(ours.Since):
		if err := l.publish(ours); err != nil {
			return err
		}
		ours.Unshared = false
		theirs = ours
	case theirs.State == "" || theirs.sameAs(ours):
		return nil
	default:
		l.log.Info("processor "+string(theirs.State)+" by its shared state", "reason", theirs.Reason)
	}
	// The store has the state, so this node's own copy is only a convenience.
	_ = l.config.States.set(l.config.Name, theirs)
	l.become(theirs)
	return nil
}

func (s savedState) sameAs(other savedState) bool {
	return s.State == other.State && s.Since.Equal(other.Since) && s.Confirmed == other.Confirmed && s.Blocker == other.Blocker
}

// loadShared returns the zero state if none was ever shared.
func (l *Loop) loadShared(ctx context.Context) (savedState, error) {
	ctx, cancel := context.WithTimeout(ctx, shareTimeout)
	defer cancel()
	data, err := l.config.Shared.LoadState(ctx, l.config.Name)
	if err != nil || len(data) == 0 {
		return savedState{}, err
	}
	var theirs sharedState
	err = json.Unmarshal(data, &theirs)
	if known := theirs.State == Active || theirs.State == Paused || theirs.State == Deactivated; err != nil || !known || theirs.Version != sharedFormat {
		return savedState{}, fmt.Errorf("the processor's shared state is damaged or from a newer esb; activate or deactivate it to write it again: %.200q", data)
	}
	return theirs.savedState, nil
}

// share follows the other nodes until the loop ends. A session that cannot do so says why.
func (l *Loop) share() {
	for sleep(l.alive, shareEvery) {
		if err := l.sync(l.alive); err != nil {
			l.log.Debug("the shared state cannot be had", "error", err)
		}
	}
}
