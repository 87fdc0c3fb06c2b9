package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/test/need"
)

// eipBus copies a scenario of WSO2's EIP guide, with each file passed through change.
func eipBus(t *testing.T, scenario string, change func(name, xml string) string) *bus {
	t.Helper()
	files := need.Shared(t, "corpus/eip/"+scenario+"/*.xml")
	b := newBus(t)
	for _, file := range files {
		name := filepath.Base(file)
		b.write("eip/"+name, change(name, readFile(t, file)), 0o600)
	}
	b.start("--config", "eip")
	return b
}

// onPorts moves the guide's fixed ports to the backends' own.
func onPorts(backends map[string]*backend) func(_, xml string) string {
	return func(_, xml string) string {
		for port, to := range backends {
			xml = strings.ReplaceAll(xml, "localhost:"+port, to.Addr)
		}
		return xml
	}
}

func TestDeadLetterChannelRunsUnchanged(t *testing.T) {
	t.Parallel()
	const path = "/services/DeadLetterChannelProxy"
	quotes := upBackend(t, nil)
	b := eipBus(t, "dead-letter-channel", onPorts(map[string]*backend{"9000": quotes}))
	b.request(http.StatusOK, http.MethodPost, path, soap(0), "Content-Type", soapType, "SOAPAction", `"urn:placeOrder"`)
	quotes.Down()
	for _, body := range []string{soap(1), soap(2)} {
		r := b.request(http.StatusAccepted, http.MethodPost, path, body, "Content-Type", soapType, "SOAPAction", `"urn:placeOrder"`)
		contains(t, r.body, "Envelope", "<Message>Request Accepted</Message>")
	}
	quotes.up(nil)
	quotes.awaitBodies(soap(0), soap(1), soap(2))
	b.awaitDepth("dlc-store", 0)
	b.awaitLog("Status = Reply")
}

func TestDurableSubscriberRunsUnchanged(t *testing.T) {
	t.Parallel()
	const path = "/services/PublishProxy"
	durable, other := upBackend(t, nil), upBackend(t, nil)
	b := eipBus(t, "durable-subscriber", onPorts(map[string]*backend{"9001": durable, "9002": other}))
	b.postSOAP(path, soap(0))
	durable.Down()
	other.Down()
	b.postSOAP(path, soap(1), soap(2))
	b.awaitLog("message dropped by a fault sequence")
	durable.up(nil)
	other.up(nil)
	b.awaitDepth("pending_subscriptions", 0)
	b.postSOAP(path, soap(3))
	durable.awaitBodies(soap(0), soap(1), soap(2), soap(3))
	other.awaitBodies(soap(0), soap(3))
}

func TestGuaranteedDeliveryPatternRunsOnBadger(t *testing.T) {
	t.Parallel()
	const path = "/services/GuaranteedDeliveryProxy"
	quotes := upBackend(t, nil)
	b := eipBus(t, "guaranteed-delivery", func(name, xml string) string {
		if name == "JMStore.xml" {
			return replace(t, xml, "org.apache.synapse.message.store.impl.jms.JmsStore", "badger")
		}
		return onPorts(map[string]*backend{"9000": quotes})(name, xml)
	})
	b.postSOAP(path, soap(0))
	quotes.Down()
	b.postSOAP(path, soap(1), soap(2))
	b.kill()
	quotes.up(nil)
	b.start("--config", "eip")
	b.control("ScheduledProcessor", "activate")
	quotes.awaitBodies(soap(0), soap(1), soap(2))
}

func TestACarbonArchiveStarts(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	b.write("app.car", sharedFile(t, "corpus/car/SynchroDepValidCarApp_1.0.0.car"), 0o600)
	b.start("--config", "app.car")
	b.awaitState("ScheduledProcessor", "active")
	b.awaitDepth("MyStore", 0)
}
