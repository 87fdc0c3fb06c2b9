package jms

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// remembered is the file that says what a durable subscription was made with.
type remembered struct {
	Format   int    `json:"format"`
	Topic    string `json:"topic"`
	Selector string `json:"selector"`
	NoLocal  bool   `json:"noLocal"`
	// WithClientID is missing from the files of 9e36574, which gave Artemis no client id with a subscription.
	WithClientID bool `json:"withClientID,omitempty"`
}

func (r remembered) encode() []byte {
	data, _ := json.Marshal(r) // It has only plain fields.
	return data
}

// guardSubscription refuses a change for which the broker would silently delete a subscription's backlog.
// After nil the file is on disk, so the subscription may be made.
func (s *settings) guardSubscription(dir string) error {
	if s.durable == "" || s.amqp {
		return nil
	}
	now := remembered{Format: 1, Topic: s.name, Selector: s.selector, NoLocal: s.noLocal, WithClientID: true}
	path := filepath.Join(dir, fmt.Sprintf("subscription-%.8x.json", sha256.Sum256([]byte(s.clientID+"\x00"+s.durable))))
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = writeDurably(path, now.encode())
	case err == nil:
		refusal := s.compareSubscription(path, data, now)
		if refusal != nil {
			return refusal
		}
		// Whoever wrote it may have ended before the sync.
		err = errors.Join(syncPath(path), syncPath(dir))
	}
	if err != nil {
		return fmt.Errorf("remembering the durable subscription %q: %w", s.durable, err)
	}
	return nil
}

// compareSubscription also notes the name that the subscription has.
func (s *settings) compareSubscription(path string, data []byte, now remembered) error {
	var before remembered
	err := json.Unmarshal(data, &before)
	// A field whose name is damaged would read as empty, so the file must be just what esb writes.
	if err != nil || before.Format != now.Format || !bytes.Equal(before.encode(), bytes.TrimSpace(data)) {
		return fmt.Errorf("%s is damaged, or of a later release, so esb cannot tell whether the durable subscription %q has changed, "+
			"for which the broker would delete its messages; restore the file, or delete it once you are sure that the topic, %s and %s are as they were",
			path, s.durable, paramSelector, paramNoLocal)
	}
	// With NoLocal, Artemis would delete the backlog of such a subscription at each connection.
	s.bareName = !before.WithClientID && !before.NoLocal
	before.WithClientID = now.WithClientID
	if before != now {
		return fmt.Errorf("the durable subscription %q was made for the topic %q with %s %q and %s %t, and the broker deletes its messages if one of these changes; "+
			"let it drain as it was and then delete %s, or choose a new %s", s.durable, before.Topic, paramSelector, before.Selector, paramNoLocal, before.NoLocal, path, paramSubscriber)
	}
	return nil
}

// writeDurably leaves the whole file or none, whenever the power is cut.
func writeDurably(path string, data []byte) error {
	dir := filepath.Dir(path)
	file, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return syncPath(dir)
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
