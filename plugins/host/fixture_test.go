package host

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/esb/esb/sdk"
)

// The test binary is its own plugins. A record's ID, or a parameter, tells one how to misbehave.

var (
	shelfPlugin = sdk.Plugin{
		Description: sdk.Description{
			Name: "shelf", Kind: sdk.KindStore, Version: "1", Summary: "Keeps records for tests.",
			Classes:      []string{"org.example.ShelfStore"},
			Capabilities: []sdk.Capability{sdk.Durable, sdk.CanCount, sdk.CanBrowse},
		},
		OpenStore: openShelf,
	}
	policyPlugin = sdk.Plugin{
		Description: sdk.Description{Name: "policy", Kind: sdk.KindProcessor, Version: "1"},
		Check: func(p sdk.Params) []sdk.Finding {
			if p.Bool("hang") {
				time.Sleep(time.Hour)
			}
			if p["panic"] != "" {
				panic(p["panic"])
			}
			return []sdk.Finding{{Param: "a", Code: sdk.Risk, Message: "a is " + p["a"]}}
		},
		NewProcessor: func(p sdk.Params) (sdk.Processor, error) {
			if p.Bool("hang") {
				time.Sleep(time.Hour)
			}
			if p["fail"] != "" {
				return nil, errors.New(p["fail"])
			}
			return policy{target: p["target"]}, nil
		},
	}
)

// shelf is a store in memory that also writes the IDs it accepts to a file, if it has a Dir.
type shelf struct {
	config  sdk.StoreConfig
	journal *os.File

	mu      sync.Mutex
	items   []*item
	last    sdk.Receipt
	changed chan struct{}
	revoked chan struct{}
	batches []int
}

type item struct {
	receipt sdk.Receipt
	record  *sdk.Record
	holder  *shelfConsumer
}

func openShelf(_ context.Context, config sdk.StoreConfig) (sdk.Store, error) {
	s := &shelf{config: config, changed: make(chan struct{}), revoked: make(chan struct{})}
	if config.Dir != "" {
		if cause, err := os.ReadFile(filepath.Join(config.Dir, "refuse")); err == nil {
			return nil, errors.New(string(cause))
		}
		var err error
		if s.journal, err = os.OpenFile(filepath.Join(config.Dir, "journal"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600); err != nil {
			return nil, err
		}
	}
	time.Sleep(config.Params.Duration("open.delay"))
	if config.Params.Bool("bare") {
		return struct{ sdk.Store }{s}, nil
	}
	return s, nil
}

func (s *shelf) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *shelf) Append(ctx context.Context, records []*sdk.Record) []error {
	results := make([]error, len(records))
	time.Sleep(s.config.Params.Duration("latency"))
	if s.config.Params.Bool("discard") {
		return results
	}
	for i, r := range records {
		switch r.ID {
		case "full":
			results[i] = fmt.Errorf("no room \xff: %w", sdk.ErrFull)
		case "both":
			results[i] = errors.Join(sdk.ErrFull, sdk.ErrUnavailable)
		case "miscount":
			return nil
		case "panic":
			panic("the shelf fell")
		case "block":
			s.config.Logger.Info("blocked")
			<-ctx.Done()
			results[i] = ctx.Err()
		case "deadlock":
			s.mu.Lock()
		case "slow":
			time.Sleep(1500 * time.Millisecond)
		case "revoke":
			close(s.revoked)
		}
	}
	s.change(func() {
		s.batches = append(s.batches, len(records))
		var ids bytes.Buffer
		for i, r := range records {
			if results[i] == nil {
				s.last++
				s.items = append(s.items, &item{receipt: s.last, record: r})
				ids.WriteString(r.ID + "\n")
			}
		}
		if s.journal != nil {
			if _, err := s.journal.Write(ids.Bytes()); err != nil {
				panic(err)
			}
		}
	})
	return results
}

func (s *shelf) Close() error {
	s.config.Logger.Info("shelf closed")
	if cause := s.config.Params["close.error"]; cause != "" {
		return errors.New(cause)
	}
	return nil
}

func (s *shelf) Count(context.Context) (sdk.Depth, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return sdk.Depth{Messages: int64(len(s.items))}, nil
}

func (s *shelf) Browse(_ context.Context, after string, limit int) (page sdk.Page, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	from := 0
	if after != "" {
		if from, err = strconv.Atoi(strings.TrimPrefix(after, "\xfe")); err != nil {
			return page, fmt.Errorf("page %q: %w", after, sdk.ErrNotFound)
		}
	}
	to := min(from+limit, len(s.items))
	for _, it := range s.items[from:to] {
		page.Records = append(page.Records, it.record)
	}
	if to < len(s.items) {
		page.Next = "\xfe" + strconv.Itoa(to)
	}
	return page, nil
}

// Find also answers questions about the plugin's process.
func (s *shelf) Find(_ context.Context, id string) (*sdk.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch id {
	case "environment":
		return &sdk.Record{Body: []byte(strings.Join(os.Environ(), "\n"))}, nil
	case "config":
		return &sdk.Record{Body: fmt.Appendf(nil, "%s %v %v", s.config.Name, s.config.Params, s.config.Derived)}, nil
	case "batches":
		return &sdk.Record{Body: fmt.Appendf(nil, "%d %d", len(s.batches), slices.Max(s.batches))}, nil
	case "log":
		s.config.Logger.Debug("too fine")
		s.config.Logger.Warn("disk\nis slow", "took", 1500*time.Millisecond, "n", 1<<60+1, "error", errors.New("EIO"), slog.Group("g", "ok", true))
		fmt.Println("printed")
		fmt.Fprintln(os.Stderr, "complained")
		return &sdk.Record{}, nil
	}
	for _, it := range s.items {
		if it.record.ID == id {
			return it.record, nil
		}
	}
	return nil, sdk.ErrNotFound
}

type shelfConsumer struct {
	*shelf
	config sdk.ConsumerConfig
	closed chan struct{}
}

func (s *shelf) Consume(_ context.Context, config sdk.ConsumerConfig) (sdk.Consumer, error) {
	if config.Name == "refused" {
		return nil, fmt.Errorf("ordered=%v: %w", config.Ordered, sdk.ErrUnavailable)
	}
	return &shelfConsumer{shelf: s, config: config, closed: make(chan struct{})}, nil
}

func (c *shelfConsumer) Revoked() <-chan struct{} { return c.revoked }

func (c *shelfConsumer) Receive(ctx context.Context, limit int) ([]sdk.Lease, error) {
	if c.config.Name == "endless" {
		return slices.Repeat([]sdk.Lease{{Record: typical("id")}}, limit), nil
	}
	for {
		var leases []sdk.Lease
		c.mu.Lock()
		changed := c.changed
		for _, it := range c.items {
			if it.holder == nil && len(leases) < limit {
				it.holder = c
				leases = append(leases, sdk.Lease{Receipt: it.receipt, Record: it.record})
				if it.record.ID == "unreadable" {
					leases[len(leases)-1].Unreadable = errors.New("bad checksum")
				}
				if expires, err := time.Parse(time.RFC3339, it.record.ID); err == nil {
					leases[len(leases)-1].Expires = expires
				}
			}
		}
		c.mu.Unlock()
		if len(leases) > 0 {
			// This one has its leases just as its caller gives up.
			if c.config.Name == "late" {
				c.shelf.config.Logger.Info("leased")
				<-ctx.Done()
				c.config.Name = ""
			}
			return leases, nil
		}
		select {
		case <-changed:
		case <-c.closed:
			return nil, errors.New("closed")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *shelfConsumer) Ack(ctx context.Context, receipts []sdk.Receipt) error {
	switch c.config.Name {
	case "deadlock":
		time.Sleep(time.Hour)
	case "block":
		<-ctx.Done()
		return ctx.Err()
	}
	c.change(func() {
		c.items = slices.DeleteFunc(c.items, func(it *item) bool { return slices.Contains(receipts, it.receipt) })
	})
	return nil
}

func (c *shelfConsumer) Release(_ context.Context, receipts []sdk.Receipt) error {
	c.release(func(it *item) bool { return slices.Contains(receipts, it.receipt) })
	return nil
}

func (c *shelfConsumer) Close() error {
	close(c.closed)
	c.release(func(it *item) bool { return it.holder == c })
	return nil
}

func (c *shelfConsumer) release(which func(*item) bool) {
	c.change(func() {
		for _, it := range c.items {
			if which(it) {
				it.holder = nil
			}
		}
	})
}

type policy struct{ target string }

func (policy) Plan() sdk.Plan { return sdk.Plan{} }

func (p policy) Decide(ctx context.Context, d sdk.Delivery) (sdk.Decision, error) {
	m := d.Message
	switch m.ID() {
	case "panic":
		panic("no idea")
	case "exit":
		os.Exit(7)
	case "nap":
		slog.Info("napping")
		time.Sleep(time.Duration(d.Failures) * time.Hour)
	case "missing":
		return sdk.Decision{}, fmt.Errorf("look-up: %w", sdk.ErrNotFound)
	case "block":
		slog.Info("blocked")
		<-ctx.Done()
		slog.Info("unblocked")
		return sdk.Decision{}, ctx.Err()
	case "body":
		first, err := m.Body()
		again, errAgain := m.Body()
		return sdk.Drop(string(first) + string(again)), cmp.Or(err, errAgain)
	case "echo":
		return sdk.Drop(envelope(d.Message)), nil
	}
	return sdk.Send(p.target), nil
}

func envelope(m sdk.View) string {
	return fmt.Sprintln(m.Method(), m.To(), m.HeaderNames(), m.Header("x-a"), m.Property("p"), m.Property("none"))
}

var kibibyte = bytes.Repeat([]byte("x"), 1024)

func typical(id string) *sdk.Record {
	return &sdk.Record{
		ID: id, StoredAt: time.Unix(1700000000, 1).UTC(), Method: "POST", To: "/orders?a=1", Body: kibibyte,
		Headers:    []sdk.Header{{Name: "Content-Type", Value: "application/json"}, {Name: "X-A", Value: "\xff"}, {Name: "x-a", Value: "2"}},
		Properties: []sdk.Property{{Name: "p", Type: "INTEGER", Value: "7"}},
	}
}
