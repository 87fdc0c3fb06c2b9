package jms

import (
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
}

// guardSubscription refuses a change for which ActiveMQ would silently delete a subscription's backlog.
func (s *settings) guardSubscription(dir string) error {
	if s.durable == "" || s.amqp {
		return nil
	}
	now := remembered{Format: 1, Topic: s.name, Selector: s.selector, NoLocal: s.noLocal}
	path := filepath.Join(dir, fmt.Sprintf("subscription-%.8x.json", sha256.Sum256([]byte(s.clientID+"\x00"+s.durable))))
	data, err := os.ReadFile(path)
	// An empty one is what a crash leaves before the subscription was made.
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		data, _ = json.Marshal(now)
		return os.WriteFile(path, data, 0o600)
	}
	var before remembered
	if err = errors.Join(err, json.Unmarshal(data, &before)); err != nil || before.Format != now.Format {
		return fmt.Errorf("%s is damaged, or of a later release; it holds no messages, so restore or delete it", path)
	}
	if before != now {
		return fmt.Errorf("the durable subscription %q was made for the topic %q with %s %q and %s %t, and the broker deletes its messages if one of these changes; "+
			"let it drain as it was and then delete %s, or choose a new %s", s.durable, before.Topic, paramSelector, before.Selector, paramNoLocal, before.NoLocal, path, paramSubscriber)
	}
	return nil
}
