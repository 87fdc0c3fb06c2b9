package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

func (b *bus) api(method, route, body string) reply {
	r, err := b.try(method, "http://"+b.Admin+"/api/v1"+route, body, "Authorization", "Bearer "+harness.Token)
	if err != nil {
		b.t.Error(err)
	}
	return r
}

func TestAPurgeSparesWhatArrivesMeanwhileAndKeepsNewProcessorsOff(t *testing.T) {
	t.Parallel()
	slow := newGate(t)
	shop := upBackend(t, func(http.ResponseWriter, harness.Request) { slow.wait() })
	b := startBus(t, badgerStore, intake, forwarder(shop))
	b.post("in flight", "old")
	shop.await(1)
	if r := b.api(http.MethodPost, "/stores/orders/remove", `{"ids":["w","x","y","z"]}`); r.status != http.StatusNotFound {
		t.Fatalf("unknown IDs gave %v", r)
	}
	purged := make(chan reply)
	go func() {
		r := reply{status: http.StatusConflict}
		for r.status == http.StatusConflict {
			r = b.api(http.MethodPost, "/stores/orders/remove", `{"all":true}`)
		}
		purged <- r
	}()
	await(t, "the purge to begin", func() bool {
		return b.api(http.MethodPost, "/stores/orders/remove", `{"ids":["x"]}`).status == http.StatusConflict
	})
	b.post("new 1", "new 2")
	if r := b.api(http.MethodPost, "/artifacts", processor("second", "forwarding", "orders", "target.endpoint=shop")); r.status != http.StatusConflict {
		t.Errorf("deploying another processor gave %v", r)
	}
	slow.open()
	contains(t, (<-purged).body, `"done":1`)
	shop.awaitBodies("in flight", "new 1", "new 2")
}

func TestDeployedXMLReachesNoSecretByALinkOrTheEnvironment(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	b := newBus(t)
	b.Env = []string{"LIMIT=hunter2"}
	check(t, os.Mkdir(filepath.Join(outside, "sub"), 0o700))
	check(t, os.WriteFile(filepath.Join(outside, "secret.txt"), []byte("hunter2"), 0o600))
	check(t, os.Symlink(filepath.Join(outside, "sub"), filepath.Join(b.Dir, "link")))
	b.start()
	for _, xml := range []string{
		`<localEntry key="e" src="file:` + b.Dir + `/link/../secret.txt"/>`,
		`<endpoint name="e"><address uri="$SYSTEM:ESB_ADMIN_TOKEN"/></endpoint>`,
		store("s", "badger", "max.messages=$SYSTEM:LIMIT"),
	} {
		if r := b.api(http.MethodPost, "/artifacts", xml); r.status != http.StatusBadRequest || strings.Contains(r.body, "hunter2") {
			t.Errorf("%s gave %v", xml, r)
		}
	}
	contains(t, b.api(http.MethodPost, "/artifacts", `<endpoint name="e"><address uri="$SYSTEM:ESB_ADMIN_TOKEN"/></endpoint>`).body, "is not set")
}
