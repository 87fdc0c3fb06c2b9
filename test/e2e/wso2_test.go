package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/test/certtest"
	"github.com/esb/esb/test/internal/harness"
)

const (
	soapType     = "text/xml; charset=UTF-8"
	quoteService = "/services/SimpleStockQuoteService"
)

// soap has spacing, quotes, a comment and escapes that no parser would write back as they are.
func soap(n int) string {
	return fmt.Sprintf("<?xml version='1.0'  encoding='UTF-8'?>\r\n<s:Envelope xmlns:s='http://schemas.xmlsoap.org/soap/envelope/' >\r\n"+
		"\t<s:Body><!-- as sent --><m:placeOrder xmlns:m=\"urn:quotes\" n='%d'><m:symbol>Zoë &#38; <![CDATA[<co>]]></m:symbol><m:note></m:note></m:placeOrder></s:Body>\r\n</s:Envelope>\n", n)
}

func (b *bus) postSOAP(path string, bodies ...string) {
	b.t.Helper()
	for _, body := range bodies {
		if r := b.request(http.StatusAccepted, http.MethodPost, path, body, "Content-Type", soapType, "SOAPAction", `"urn:placeOrder"`); r.body != "" {
			b.t.Errorf("the 202 has a body: %q", r.body)
		}
	}
}

// at9000 points a configuration that was written for localhost:9000 at a backend.
func at9000(t *testing.T, xml string, to *backend) string {
	t.Helper()
	_, port, err := net.SplitHostPort(to.Addr)
	check(t, err)
	return replace(t, xml, "localhost:9000", "localhost:"+port)
}

// certificateFiles is a self-signed certificate for localhost and 127.0.0.1, in PEM.
type certificateFiles struct {
	CertFile, KeyFile string
	// TLS both presents the certificate and trusts it.
	TLS *tls.Config
}

func certificate(t *testing.T) certificateFiles {
	t.Helper()
	c := certtest.From(t, &x509.Certificate{
		Subject:   pkix.Name{CommonName: "localhost"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	})
	dir := t.TempDir()
	files := certificateFiles{
		CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"),
		TLS: &tls.Config{Certificates: []tls.Certificate{c.Certificate}, RootCAs: c.Roots()},
	}
	c.Write(t, files.CertFile, files.KeyFile)
	return files
}

func TestGuaranteedDeliveryArticleRunsAsWritten(t *testing.T) {
	t.Parallel()
	article := sharedFile(t, "articles/000_c298536bb362f94a.txt")
	blocks := regexp.MustCompile(`(?ms)^<(?:proxy|endpoint|messageProcessor) .*?^</\w+>`).FindAllString(article, -1)
	if len(blocks) != 3 {
		t.Fatalf("the article has %d artifacts beside its store, want 3: %q", len(blocks), blocks)
	}
	forwardsSOAPAndDeactivates(t, `<messageStore name="JMSMS" class="badger"/>`+strings.Join(blocks, "\n"))
}

func TestForwarderDeactivatesAfterFourAttemptsAndResumesInOrder(t *testing.T) {
	t.Parallel()
	forwardsSOAPAndDeactivates(t, store("JMSMS", "badger")+`
		<proxy name="SimpleProxy" transports="https,http"><target><inSequence>
			<property name="OUT_ONLY" value="true"/>
			<property name="FORCE_SC_ACCEPTED" scope="axis2" value="true"/>
			<store messageStore="JMSMS"/>
		</inSequence></target></proxy>`+
		endpoint("quotes", "https://localhost:9000"+quoteService)+
		processor("Forwarder", "org.apache.synapse.message.processor.impl.forwarder.ScheduledMessageForwardingProcessor", "JMSMS",
			"target.endpoint=quotes", "interval=10", "client.retry.interval=50"))
}

func forwardsSOAPAndDeactivates(t *testing.T, artifacts string) {
	const path = "/services/SimpleProxy"
	cert, quotes := certificate(t), downBackend(t)
	quotes.TLS = cert.TLS
	quotes.up(nil)
	b := newBus(t, at9000(t, artifacts, quotes))
	b.start("--ca-file", cert.CertFile)

	b.postSOAP(path, soap(0))
	got := quotes.awaitBodies(soap(0))[0]
	same(t, "the request",
		[]string{got.Method, got.URI, got.Header.Get("Content-Type"), got.Header.Get("SOAPAction")},
		[]string{http.MethodPost, quoteService, soapType, `"urn:placeOrder"`})
	b.awaitDepth("JMSMS", 0)

	quotes.Down()
	b.postSOAP(path, soap(1), soap(2), soap(3))
	reason := b.awaitState("Forwarder", "deactivated").Reason
	contains(t, reason, "4 attempts", "refused")
	contains(t, b.ask("processor", "ls"), "Forwarder", "deactivated", "4 attempts")
	b.awaitLog("4 attempts")

	// A refused connection leaves no trace at the backend, so the attempts are counted again by one
	// that takes each request and hangs up.
	quotes.up(func(http.ResponseWriter, harness.Request) { panic(http.ErrAbortHandler) })
	b.ask("processor", "activate", "Forwarder")
	b.awaitState("Forwarder", "deactivated")
	failed := []string{soap(0), soap(1), soap(1), soap(1), soap(1)}
	same(t, "ESB-Attempt", header(quotes.awaitBodies(failed...)[1:], "ESB-Attempt"), []string{"1", "2", "3", "4"})
	b.awaitStored("JMSMS", soap(1), soap(2), soap(3))

	quotes.up(nil)
	quotes.staysAt(len(failed))
	b.ask("processor", "activate", "Forwarder")
	b.awaitDepth("JMSMS", 0)
	quotes.awaitBodies(append(failed, soap(1), soap(2), soap(3))...)
	b.awaitState("Forwarder", "active")
}

func TestSamplingSampleRunsUnchanged(t *testing.T) {
	t.Parallel()
	samples(t, sharedFile(t, "corpus/store-forward/synapse_sample_701.ef5a87.xml"))
}

func TestSamplerDeliversWhatMainStores(t *testing.T) {
	t.Parallel()
	samples(t, `<definitions xmlns="http://ws.apache.org/ns/synapse">
		<messageStore name="MyStore"/>
		<sequence name="main"><in><property name="OUT_ONLY" value="true"/><store messageStore="MyStore"/></in></sequence>
		<sequence name="onward"><send><endpoint><address uri="http://localhost:9000`+quoteService+`"/></endpoint></send></sequence>`+
		processor("sampler", "sampling", "MyStore", "interval=20", "sequence=onward")+
		`</definitions>`)
}

func samples(t *testing.T, config string) {
	quotes := upBackend(t, statuses(http.StatusAccepted))
	b := newBus(t)
	b.write("esb.xml", at9000(t, config, quotes), 0o600)
	b.start()
	b.postSOAP("/services/StockQuote", soap(1), soap(2), soap(3))
	b.awaitDepth("MyStore", 0)
	for _, r := range quotes.awaitBodies(soap(1), soap(2), soap(3)) {
		same(t, "the request", []string{r.URI, r.Header.Get("SOAPAction")}, []string{quoteService, `"urn:placeOrder"`})
	}
}
