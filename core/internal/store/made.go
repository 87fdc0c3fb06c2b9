package store

import (
	"context"
	"errors"
	"fmt"
)

// Need makes a store beside another, unless there is one with its name.
func (s *Set) Need(ctx context.Context, name, beside string) error {
	return s.need(ctx, name, func() (Definition, error) {
		parent := s.Get(beside)
		if parent == nil {
			return Definition{}, fmt.Errorf("no message store %q", beside)
		}
		return parent.Definition, nil
	})
}

// NeedFailStore makes an inbound endpoint's fail store on that endpoint's broker, unless there is a
// store with its name.
func (s *Set) NeedFailStore(ctx context.Context, inbound string) error {
	return s.need(ctx, inbound+FailedSuffix, func() (Definition, error) {
		parent, found := s.current.inbounds[inbound]
		if !found {
			return Definition{}, fmt.Errorf("no inbound endpoint %q", inbound)
		}
		return parent, nil
	})
}

// need calls findParent with changing held.
func (s *Set) need(ctx context.Context, name string, findParent func() (Definition, error)) error {
	// The usual case takes no lock, which a reload may hold for long.
	if existing := s.Get(name); existing != nil && existing.IsDurable() {
		return nil
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	configured, err := findParent()
	if err != nil {
		return err
	}
	// One that was made in memory gives way once it stands beside a durable store.
	old := s.Get(name)
	if old != nil && (old.Beside == "" || old.IsDurable() || !configured.IsDurable()) {
		return nil
	}
	d := configured.derive(name)
	made, err := s.openOne(ctx, d)
	if err != nil {
		return err
	}
	// The catalogue comes before the first message: a store that it lacks may not be found after a restart.
	if d.IsDurable() {
		if err := s.save(made); err != nil {
			s.closeAll([]*Open{made})
			return err
		}
	}
	if old != nil {
		old.gate.shut()
		defer old.gate.reopen()
		if err := copyAll(ctx, old, made); err != nil {
			s.closeAll([]*Open{made})
			return fmt.Errorf("carry the messages of %q over to the class %s: %w", name, d.Plugin.Name, err)
		}
		old.replaced = true
		s.closeAll([]*Open{old})
	}
	s.put(made)
	return nil
}

func copyAll(ctx context.Context, from, to *Open) error {
	if from.Browser == nil {
		return from.checkLosesNothing(ctx)
	}
	for after := ""; ; {
		page, err := from.Browser.Browse(ctx, after, 256)
		if err == nil {
			err = errors.Join(to.Append(ctx, page.Records)...)
		}
		if after = page.Next; err != nil || after == "" {
			return err
		}
	}
}
