package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/esb/esb/test/internal/harness"
)

// moveFaults reload while an operator moves the stock from one of its stores to the other.
var moveFaults = []fault{
	{"reload the source of a move", 0, onBadger, livesOn, reloadDuringMove(changeSource, mustRefuse)},
	{"reload the processor of a move's source", 0, onBadger, livesOn, reloadDuringMove(changeSourceProcessor, mustRefuse)},
	{"reload the target of a move", 0, onBadger, livesOn, reloadDuringMove(changeTarget, mustAccept)},
	{"reload other stores during a move", 0, onBadger, livesOn, reloadDuringMove(changeOthers, mustAccept)},
}

const (
	// stockSize makes a move last longer than most reloads.
	stockSize = 10_000
	// moveTries is how many moves may end too soon for their reload.
	moveTries = 20
)

// The stock goes to the second store by a move, and back by a replay.
var stockStores = [2]string{"stock", "aside"}

// stock is messages that are never delivered. They stay in the run through all later faults.
type stock struct {
	// messages is what the first store listed once all were accepted.
	messages []harness.Stored
	// at is the index of the store that has them.
	at int
	// These count the changes to each store, to each store's processor, and to anything.
	storeEdits, processorEdits [2]int
	edits                      int
}

func changeSource(r *rig)          { r.stock.storeEdits[r.stock.at]++ }
func changeSourceProcessor(r *rig) { r.stock.processorEdits[r.stock.at]++ }
func changeTarget(r *rig)          { r.stock.storeEdits[1-r.stock.at]++ }
func changeOthers(r *rig)          { r.edition += 2 }

// marker names an artifact that only the latest edit has.
func (s *stock) marker() string { return fmt.Sprintf("edit-%d-marker", s.edits) }

func (s *stock) artifacts() string {
	if s == nil {
		return ""
	}
	xml := fmt.Sprintf(`<sequence name="%s"><log/></sequence>
<proxy name="stock"><target><inSequence><store messageStore="stock"/></inSequence></target></proxy>
`, s.marker())
	for i, name := range stockStores {
		xml += fmt.Sprintf(`<messageStore name="%[1]s" class="badger">%[2]s</messageStore>
<messageProcessor name="%[1]s" class="forwarding" messageStore="%[1]s" targetEndpoint="backend">%[3]s</messageProcessor>
`, name,
			parameters(fmt.Sprint("max.messages=", 10*stockSize+s.storeEdits[i])),
			parameters("is.active=false", fmt.Sprint("client.retry.interval=", 20+s.processorEdits[i])))
	}
	return xml
}

// duty is what esb must do with a reload that comes during a move.
type duty int

const (
	mustAccept duty = iota
	mustRefuse
)

// reloadDuringMove moves again until a reload has begun and ended within a move.
func reloadDuringMove(change func(*rig), want duty) injection {
	return func(ctx context.Context, r *rig) error {
		if r.stock == nil {
			if err := r.makeStock(ctx); err != nil {
				return fmt.Errorf("make the stock: %w", err)
			}
		}
		for range moveTries {
			change(r)
			r.stock.edits++
			if err := r.configure(); err != nil {
				return err
			}
			overlapped, err := r.moveAndReload(want)
			if err != nil || overlapped {
				return err
			}
		}
		return fmt.Errorf("none of %d moves lasted as long as its reload", moveTries)
	}
}

func (r *rig) moveAndReload(want duty) (overlapped bool, err error) {
	source := stockStores[r.stock.at]
	target := stockStores[1-r.stock.at]
	var moveErr error
	var ended atomic.Bool
	var moving sync.WaitGroup
	moving.Go(func() {
		moveErr = r.moveStock()
		ended.Store(true)
	})
	harness.Until(func() bool {
		arrived, _ := r.esb.Depth(target) // A failure counts as none yet.
		return arrived > 0 || ended.Load()
	})
	// The route is quicker than the command, which would often come too late.
	_, refusal := r.esb.API(http.MethodPost, "/reload")
	left, err := r.esb.Depth(source)
	moving.Wait()
	if err := errors.Join(err, moveErr); err != nil {
		return false, err
	}
	r.stock.at = 1 - r.stock.at

	switch {
	case refusal == nil && want == mustRefuse && left > 0:
		return false, fmt.Errorf("the reload is accepted, with %d messages yet to be moved", left)
	case refusal == nil:
		return left > 0, errors.Join(r.checkEditRuns(true), r.auditStock())
	case want == mustAccept || !strings.Contains(refusal.Error(), "being moved"):
		return false, refusal
	}
	if err := errors.Join(r.checkEditRuns(false), r.auditStock()); err != nil {
		return false, err
	}
	// The refusal says to try again afterwards.
	if err := r.reload(); err != nil {
		return false, err
	}
	return true, r.checkEditRuns(true)
}

// moveStock requires the command to count each message once.
func (r *rig) moveStock() error {
	args := []string{"store", "move", stockStores[0], "--to", stockStores[1]}
	if r.stock.at == 1 {
		args = []string{"store", "replay", stockStores[1]}
	}
	result, err := r.install.Run(append(args, "--json", "--admin", r.esb.Admin)...)
	if err != nil {
		return err
	}
	var progress struct{ Done, Total, Skipped int }
	err = json.Unmarshal([]byte(result.Stdout), &progress)
	if err != nil || result.Exit != 0 || progress.Done != stockSize || progress.Total != stockSize || progress.Skipped != 0 {
		return fmt.Errorf("esb %s should take %d messages: %v", strings.Join(args, " "), stockSize, result)
	}
	return nil
}

func (r *rig) checkEditRuns(want bool) error {
	artifacts, err := r.esb.API(http.MethodGet, "/artifacts")
	if err != nil {
		return err
	}
	runs := strings.Contains(string(artifacts), r.stock.marker())
	if runs && !want {
		return errors.New("a refused configuration runs")
	}
	if !runs && want {
		return errors.New("an accepted configuration does not run")
	}
	return nil
}

func (r *rig) makeStock(ctx context.Context) error {
	r.stock = &stock{}
	if err := r.configure(); err != nil {
		return err
	}
	if err := r.reload(); err != nil {
		return err
	}
	const senders = 100
	client := &http.Client{Timeout: harness.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: senders}}
	defer client.CloseIdleConnections()
	errs := make([]error, senders)
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for n := sender; n < stockSize && errs[sender] == nil; n += senders {
				errs[sender] = r.postStock(ctx, client, n)
			}
		})
	}
	sending.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	listed, err := r.esb.List(stockStores[0])
	if err == nil && len(listed) != stockSize {
		err = fmt.Errorf("%d messages are listed, of %d that were accepted", len(listed), stockSize)
	}
	r.stock.messages = listed
	return err
}

func (r *rig) postStock(ctx context.Context, client *http.Client, n int) error {
	body := strings.NewReader("stock" + strings.Repeat(".", n%100))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+r.http+"/services/stock", body)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusAccepted {
		return fmt.Errorf("a message got %s: %s", response.Status, answer)
	}
	return err
}

// auditStock notes its findings in the ledger, and fails only if it cannot look.
func (r *rig) auditStock() error {
	if r.stock == nil || r.stock.messages == nil {
		return nil
	}
	here, err := r.esb.List(stockStores[r.stock.at])
	if err != nil {
		return err
	}
	behind, err := r.esb.List(stockStores[1-r.stock.at])
	if err != nil {
		return err
	}
	r.ledger.note(compareStock(r.stock.messages, here, behind))
	return nil
}

// compareStock requires the messages to be here, once each and in order, and none to be behind in the other store.
func compareStock(want, here, behind []harness.Stored) findings {
	found := findings{}
	copies := map[string]int{}
	for _, m := range here {
		copies[m.ID]++
	}
	for _, m := range behind {
		copies[m.ID]++
	}
	for _, m := range want {
		switch n := copies[m.ID]; {
		case n == 0:
			found.add("lost", "%s of the stock", m.ID)
		case n > 1:
			found.add("stored twice", "%s of the stock", m.ID)
		}
	}
	if len(found) > 0 {
		return found
	}
	if len(here) != len(want) || len(behind) > 0 {
		found.add("misplaced", "the stock's stores hold %d and %d, and should hold %d and 0", len(here), len(behind), len(want))
		return found
	}
	for i, m := range want {
		if here[i].ID != m.ID {
			found.add("out of order", "%s of the stock", here[i].ID)
			break
		}
		if here[i].BodySize != m.BodySize {
			found.add("changed", "%s of the stock", m.ID)
		}
	}
	return found
}
