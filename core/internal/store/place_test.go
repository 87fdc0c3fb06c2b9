package store_test

import (
	"strings"
	"testing"
)

func TestAStoreThatIsPointedElsewhereLogsItsOldPlace(t *testing.T) {
	t.Parallel()
	renameAndReturn := func(s *site, stores ...string) {
		s.reload("sales broker url=sales")
		s.reload(stores...)
	}
	for _, c := range []struct{ name, before, after, want string }{
		{"another queue", "broker url=a", "broker url=b", `changed=url old_parameters="url=a"`},
		{"no longer the default", "broker", "broker url=b", `changed=url old_parameters=""`},
		{"a URL with a password", "broker url=amqp://me:hunter2@a", "broker url=amqp://me:hunter2@b", `old_parameters="url=amqp://me:********@a"`},
		{"the same", "broker url=a", "broker url=a", ""},
		{"another password", "broker url=a pin=hunter2", "broker url=a pin=hunter3", ""},
		{"in the data directory", "badger max.messages=5", "badger max.messages=6", ""},
	} {
		for how, change := range map[string]func(*site, ...string){"reload": (*site).reload, "restart": (*site).start, "return": renameAndReturn} {
			t.Run(c.name+" at a "+how, func(t *testing.T) {
				t.Parallel()
				s := newSite(t)
				s.start("orders " + c.before)
				s.fill("orders", 1)
				change(s, "orders "+c.after)
				log := s.log()
				if warned := strings.Contains(log, "parameters have changed"); warned != (c.want != "") || !strings.Contains(log, c.want) {
					t.Errorf("want %q in the log:\n%s", c.want, log)
				}
				if strings.Contains(log+s.read("stores.json"), "hunter") {
					t.Error("a password was saved or logged")
				}
			})
		}
	}
}

func TestAStoreWhoseFileNowLeadsElsewhereIsNotTakenForEmpty(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	withFile := " broker jndi=" + s.file("jndi.properties")
	s.write("jndi.properties", "queue=orders")
	s.start("orders" + withFile)
	s.fill("orders", 2)
	s.start()
	s.lists("[orders=2]")

	s.write("jndi.properties", "queue=sales")
	s.start("sales" + withFile)
	s.lists("sales=0 [orders=?]")
	wantError(t, s.Unconfigured()[0].Err, "has changed")
	s.write("jndi.properties", "queue=orders")
	s.start()
	s.lists("[orders=2] [sales=?]")

	s.write("jndi.properties", "queue=other")
	s.start("orders" + withFile)
	if !strings.Contains(s.log(), `changed="a file that they name"`) {
		t.Errorf("the log does not tell of the file:\n%s", s.log())
	}
}
