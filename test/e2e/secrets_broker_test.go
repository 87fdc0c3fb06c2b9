package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/test/broker/brokertest"
)

// The broker's users have their names as passwords, so the secrets here are also short and common words.
func TestABrokersPasswordIsRotatedByAReload(t *testing.T) {
	t.Parallel()
	broker := brokertest.SharedRabbitMQ(t)
	orders, arrivals := newQueue("rabbitmq", broker), newQueue("rabbitmq", broker)
	const user, password = "{wso2:vault-lookup('user')}", "{wso2:vault-lookup('BROKER')}"
	shop := upBackend(t, nil)
	b := newBus(t, intake, forwarder(shop, inactive), store("admin", "badger"),
		orders.store("orders", "store.rabbitmq.username="+user, "store.rabbitmq.password="+password),
		arrivals.inbound(`<store messageStore="admin"/>`, "", "rabbitmq.server.user.name="+user, "rabbitmq.server.password="+password),
		proxy("Arrive", arrivals.send()))
	logIn := func(user, password string) {
		b.write("secrets/user", user, 0o600)
		b.write("esb.env", "BROKER="+password, 0o600)
	}
	logIn("guest", "guest")
	b.installStore("rabbitmq")
	b.start("--secrets", "secrets", "--env-file", "esb.env")
	b.post("A")

	const wrong = "not-the-passw0rd"
	logIn("admin", wrong)
	b.ask("reload")
	if _, err := b.Depth("orders"); err == nil {
		t.Error("the store still has the old password")
	}
	b.awaitLog("the broker refused the login")
	shown := b.ask("processor", "show", arrivals.name)

	logIn("admin", "admin")
	b.ask("reload")
	b.post("B")
	b.request(http.StatusAccepted, http.MethodPost, "/services/Arrive", "C")
	b.control("deliver", "activate")
	shop.awaitBodies("A", "B")
	id := b.awaitStored("admin", "C")[0].ID
	contains(t, b.ask("store", "show", "admin", id), id)
	contains(t, b.ask("track", id), "stored  admin")
	if strings.Contains(shown+b.Log(), wrong) {
		t.Errorf("the password is shown:\n%s", shown)
	}

	// The check of a change to the plugins uses the server's secrets, unless it is given others.
	if said := b.installStore("rabbitmq"); strings.Contains(said, "warning") {
		t.Errorf("the check said:\n%s", said)
	}
	b.write("other.env", "", 0o600)
	contains(t, b.installStore("rabbitmq", "--env-file", "other.env"), "BROKER", "was not fully checked")
}
