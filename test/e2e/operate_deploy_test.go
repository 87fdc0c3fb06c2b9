package e2e

import (
	"archive/zip"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// deploy deploys artifacts from a file that is gone afterwards, and returns all that was printed.
func (b *bus) deploy(exit int, artifacts ...string) string {
	b.t.Helper()
	file := filepath.Join(b.t.TempDir(), "new.xml")
	check(b.t, os.WriteFile(file, []byte("<definitions>\n"+strings.Join(artifacts, "\n")+"\n</definitions>"), 0o600))
	defer os.Remove(file)
	r := b.run(exit, "deploy", file, "--admin", b.Admin)
	return r.Stdout + r.Stderr
}

func TestUndeployingInterruptsRetrying(t *testing.T) {
	t.Parallel()
	const interval = 30 * time.Second
	shop := upBackend(t, statuses(http.StatusInternalServerError))
	b := startBus(t, badgerStore, intake, forwarder(shop, unlimited, "client.retry.interval="+interval.String()))
	b.post("A")
	b.awaitLog("attempt failed")
	contains(t, b.ask("undeploy", "processor", "deliver"), "undeployed messageProcessor deliver")
	if took := time.Since(shop.await(1)[0].At); took > interval/2 {
		t.Errorf("it took %v", took)
	}
	b.awaitStored("orders", "A")
	b.stop()
	b.start()
	shop.staysAt(1)
	b.refuses(1, "processor", "activate", "deliver")
	b.awaitStored("orders", "A")
}

func TestAFixedDeploymentRunsAgain(t *testing.T) {
	t.Parallel()
	wrong, shop := downBackend(t), upBackend(t, nil)
	b := startBus(t, badgerStore, intake, forwarder(wrong, "max.delivery.attempts=2"))
	b.post("A", "B", "C")
	contains(t, b.awaitState("deliver", "deactivated").Reason, wrong.Addr)
	b.ask("undeploy", "messageProcessor", "deliver")
	b.deploy(0, forwarder(shop, "max.delivery.attempts=2", "is.active=true"))
	shop.awaitBodies("A", "B", "C")
	b.awaitState("deliver", "active")
}

func TestADeploymentSurvivesAKillAndAnInvalidOneChangesNothing(t *testing.T) {
	t.Parallel()
	shop, other := upBackend(t, nil), upBackend(t, nil)
	b := startBus(t)
	contains(t, b.deploy(0, badgerStore, intake, forwarder(shop)), "deployed messageStore orders", "deployed proxy Orders")
	b.post("A")
	shop.awaitBodies("A")
	b.awaitDepth("orders", 0)
	artifacts := func() []string {
		list, err := b.API(http.MethodGet, "/artifacts")
		check(t, err)
		return []string{string(list)}
	}
	before := artifacts()

	contains(t, b.deploy(2, endpoint("shop", other.URL()), store("more", "bager")), "new.xml:3:", "error: ", `"badger"`)
	contains(t, b.deploy(2, endpoint("shop", other.URL()), "<proxy"), "new.xml:")
	contains(t, b.refuses(2, "undeploy", "endpoint", "shop"), "[unresolved]")
	contains(t, b.refuses(1, "undeploy", "proxy", "Order"), `did you mean "Orders"`)
	same(t, "the artifacts", artifacts(), before)
	b.post("B")
	shop.awaitBodies("A", "B")
	b.awaitDepth("orders", 0)

	b.kill()
	b.start()
	same(t, "the artifacts", artifacts(), before)
	b.post("C")
	shop.awaitBodies("A", "B", "C")
}

func TestACarDeploysAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	var car strings.Builder
	archive := zip.NewWriter(&car)
	for name, content := range map[string]string{
		"artifacts.xml": `<artifacts><artifact name="app" version="1.0.0" type="carbon/application">
			<dependency artifact="Orders" version="1.0.0" include="true" serverRole="EnterpriseServiceBus"/></artifact></artifacts>`,
		"Orders_1.0.0/artifact.xml": `<artifact name="Orders" version="1.0.0" type="synapse/proxy-service" serverRole="EnterpriseServiceBus">
			<file>Orders-1.0.0.xml</file></artifact>`,
		"Orders_1.0.0/Orders-1.0.0.xml": intake,
	} {
		w, err := archive.Create(name)
		check(t, err)
		_, err = io.WriteString(w, content)
		check(t, err)
	}
	check(t, archive.Close())
	b := startBus(t, badgerStore)
	b.write("cut.car", car.String()[:car.Len()/2], 0o600)
	contains(t, b.refuses(2, "deploy", "cut.car"), "cut.car")
	b.write("app.car", car.String(), 0o600)
	contains(t, b.ask("deploy", "app.car"), "deployed proxy Orders")
	check(t, os.Remove(filepath.Join(b.Dir, "app.car")))
	b.post("A")
	b.stop()
	b.start()
	b.post("B")
	b.awaitStored("orders", "A", "B")
}

func TestUndeployingAStoreKeepsItsMessages(t *testing.T) {
	t.Parallel()
	b := startBus(t, badgerStore, intake)
	b.post("A", "B")
	b.refuses(2, "undeploy", "store", "orders")
	b.ask("undeploy", "proxy", "Orders")
	b.request(http.StatusNotFound, http.MethodPost, ordersPath, "C")
	b.ask("undeploy", "STORE", "orders")
	b.awaitUnconfigured("orders")
	b.awaitStored("orders", "A", "B")
	b.deploy(0, badgerStore)
	b.awaitUnconfigured()
	b.awaitStored("orders", "A", "B")
	b.ask("undeploy", "store", "orders")
	b.stop()
	b.start()
	b.deploy(0, badgerStore)
	b.awaitStored("orders", "A", "B")
}

func TestDeployedXMLReadsNoFileOutsideTheConfigurationsFolder(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	outside := filepath.Join(b.Dir, "outside.txt")
	b.write("outside.txt", "private", 0o600)
	b.write("config/esb.xml", "<definitions/>", 0o600)
	b.write("config/inside.txt", "public", 0o600)
	b.start("--config", "config/esb.xml")
	check(t, os.Symlink(outside, filepath.Join(b.Dir, "config/link.txt")))
	check(t, os.Symlink("..", filepath.Join(b.Dir, "config/up")))
	reading := func(path string) string {
		return `<localEntry key="entry" src="file:` + path + `"/>` +
			proxy("Read", `<header name="X-Entry" scope="transport" expression="get-property('entry')"/><respond/>`)
	}
	b.deploy(0, reading("inside.txt"))
	// The second path is found from the working directory by a configuration's own files.
	for _, path := range []string{outside, "outside.txt", "../outside.txt", "%2E%2E/outside.txt", "link.txt", "up/outside.txt"} {
		if printed := b.deploy(2, reading(path)); !strings.Contains(printed, "new.xml:2:") || strings.Contains(printed, "private") {
			t.Errorf("%s: %s", path, printed)
		}
	}
	same(t, "the entry", b.request(http.StatusOK, http.MethodPost, "/services/Read", "").header.Values("X-Entry"), []string{"public"})
}

// By default the data directory is inside the configuration's folder, and a session must not get the lasting token.
func TestDeployedXMLCannotReadTheAdminTokenBesideTheConfiguration(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	b.Env = []string{"ESB_ADMIN_TOKEN="}
	b.start()
	readFile(t, filepath.Join(b.Dir, ".esb/data/admin.token"))
	contains(t, b.deploy(2, `<localEntry key="entry" src="file:.esb/data/admin.token"/>`), "new.xml:2:")
}
