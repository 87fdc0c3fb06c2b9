package store_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

func TestAStoreThatLeavesTheConfigurationIsListedUntilItIsEmpty(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, before, after, want string }{
		{"renamed", "orders badger", "sales badger", "sales=0 [orders=3] [orders.failed=1]"},
		{"another class", "orders badger", "orders broker", "orders=0 [orders.failed@badger=1] [orders@badger=3]"},
		{"on a broker", "orders broker url=a", "sales broker url=b", "sales=0 [orders=3] [orders.failed=1]"},
		{"from a broker", "orders broker url=a", "orders memory", "orders=0 [orders.failed@broker=1] [orders@broker=3]"},
	} {
		for how, change := range map[string]func(*site, ...string){"reload": (*site).reload, "restart": (*site).start} {
			t.Run(c.name+" at a "+how, func(t *testing.T) {
				t.Parallel()
				s := newSite(t)
				s.start(c.before, "empty broker")
				s.fill("orders", 3)
				s.park("orders")
				change(s, c.after)
				s.lists(c.want)
				if log := s.log(); !strings.Contains(log, "no longer in the configuration") || !strings.Contains(log, "messages=3") {
					t.Errorf("the log does not tell of it:\n%s", log)
				}
				s.start(c.after)
				s.lists(c.want)

				change(s, c.before)
				s.lists("orders=3 orders.failed=1")
				change(s, c.after)
				for _, u := range s.Unconfigured() {
					if err := s.Move(t.Context(), u.ShownName, &sdk.Record{ID: "new"}); err == nil {
						t.Errorf("%s took a message", u.ShownName)
					}
					loan, err := s.Borrow(u.ShownName)
					check(t, err)
					s.drain(loan.Store)
					loan.Return(t.Context())
				}
				configured, _, _ := strings.Cut(c.want, " ")
				s.lists(configured)
				known, err := store.Known(s.path)
				check(t, err)
				if len(known) > 1 {
					t.Errorf("stores.json still has %v", known)
				}
			})
		}
	}
}

func TestOneNameIsListedForEachClassThatItHad(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders badger")
	s.fill("orders", 1)
	s.reload("orders broker")
	s.fill("orders", 2)
	s.reload()
	s.lists("[orders@badger=1] [orders@broker=2]")
	s.reload("orders@broker memory")
	s.lists("orders@broker=0 [orders@badger=1] [orders@broker@broker=2]")
}

func TestStoresThatFormat1ForgotAreFoundAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders badger", "old badger")
	s.fill("old", 2)
	s.stop()
	// Badger's format 1 had no file with the names.
	check(t, os.Remove(s.file("stores/badger/STORES")))
	s.write("stores.json", `{"format": 1, "stores": [{"name": "gone", "class": "broker"}]}`)
	s.start()
	s.lists("[gone=?] [unnamed-2=2]")
	wantError(t, s.Unconfigured()[0].Err, "saved no parameters")
	s.start()
	s.lists("[gone=?] [unnamed-2=2]")
	s.reload("old badger")
	s.lists("old=2 [gone=?]")
}

func TestSecretsAreNotSavedAndAStoreThatNeedsThemIsListedWithTheReason(t *testing.T) {
	t.Parallel()
	for param, name := range map[string]string{"pin=hunter2": "pin", "api.token=hunter2": "api.token", "url=amqp://me:hunter2@broker": "url"} {
		s := newSite(t)
		s.start("orders broker " + param)
		s.fill("orders", 1)
		s.reload()
		s.lists("[orders=1]")
		s.start()
		s.lists("[orders=?]")
		wantError(t, s.Unconfigured()[0].Err, "saves no secrets", name)
		if strings.Contains(s.read("stores.json")+s.log(), "hunter2") {
			t.Errorf("%s was saved or logged", name)
		}
		_, err := s.Borrow("orders")
		if !errors.Is(err, sdk.ErrUnavailable) {
			t.Errorf("borrowing it gave %v", err)
		}
		s.reload("orders broker " + param)
		s.lists("orders=1")
	}
}

func TestAPluginThatIsNotInstalledHidesNoStore(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders badger", "empty badger")
	s.fill("orders", 2)
	plugin := s.classes["badger"]
	delete(s.classes, "badger")
	s.reload()
	s.lists("[orders=?]")
	s.start()
	s.lists("[orders=?]")
	wantError(t, s.Unconfigured()[0].Err, "not installed")

	check(t, s.Forget("orders"))
	s.start()
	s.lists("")
	if !strings.Contains(s.log(), "not installed has left files") {
		t.Errorf("the log does not tell of the folder:\n%s", s.log())
	}
	s.classes["badger"] = plugin
	s.reload()
	s.lists("[orders=2]")
}

func TestOnlyAStoreWhoseMessagesAreElsewhereCanBeForgotten(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("local badger", "remote broker", "busy broker")
	for _, name := range []string{"local", "remote", "busy"} {
		s.fill(name, 1)
	}
	s.reload("live broker")
	loan, err := s.Borrow("busy")
	check(t, err)
	for name, want := range map[string]error{"local": store.ErrKept, "live": store.ErrKept, "busy": store.ErrKept, "other": store.ErrUnknown, "remote": nil} {
		if err := s.Forget(name); !errors.Is(err, want) {
			t.Errorf("forgetting %s gave %v, want %v", name, err, want)
		}
	}
	wantError(t, s.Refuses(t.Context(), s.config("busy broker")), "being moved")
	loan.Return(t.Context())
	s.start()
	s.lists("[busy=1] [local=1]")
	s.reload("remote broker")
	s.lists("remote=1 [busy=1] [local=1]")
}

func TestAStoreThatOthersDrainGoesByItselfUnlessItIsBorrowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.start("drained broker", "borrowed broker", "full broker")
		for _, name := range []string{"drained", "borrowed", "full"} {
			s.fill(name, 1)
		}
		s.reload()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go s.Tidy(ctx)
		_, err := s.Borrow("borrowed")
		check(t, err)
		for _, u := range s.Unconfigured()[:2] {
			s.drain(u.Store)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		s.lists("[borrowed=0] [full=1]")
		if n := strings.Count(s.log(), "store=full"); n != 1 {
			t.Errorf("the full store was logged %d times", n)
		}
	})
}

func TestWhatAnOldRequestWritesToARemovedMemoryStoreIsListedAndKept(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders memory")
	check(t, s.Change(t.Context(), s.config(), func() {}))
	s.fill("orders", 1)
	s.Prune(t.Context())
	s.lists("[orders=1]")

	plugin := s.classes["memory"]
	delete(s.classes, "memory")
	wantError(t, s.Refuses(t.Context(), s.config()), "would be lost")
	s.classes["memory"] = plugin
	s.reload("orders memory")
	s.lists("orders=1")
}

func TestAFailedReloadLeavesAnUnconfiguredStoreWithinReach(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker")
	s.fill("orders", 1)
	s.reload()
	c := s.config("orders broker", "broken memory")
	c.Stores[1].Plugin.OpenStore = failToOpen
	wantError(t, s.Change(t.Context(), c, func() {}), "broken")
	s.lists("[orders=1]")
}

func TestAStoreDoesNotComeBackWhileItsFailStoreIsBorrowed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker")
	s.park("orders")
	s.reload("live broker")
	loan, err := s.Borrow("orders.failed")
	check(t, err)
	wantError(t, s.Refuses(t.Context(), s.config("orders broker")), "being moved")
	check(t, s.Refuses(t.Context(), s.config("other broker")))
	loan.Return(t.Context())
	s.reload("orders broker")
	s.lists("orders=0 orders.failed=1")
}
