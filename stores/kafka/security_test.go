package kafka

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/broker/launch"
)

// selfSigned writes a key with its certificate, and the certificate alone.
func selfSigned(t *testing.T) (both, cert string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "esb"}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	both, cert = filepath.Join(t.TempDir(), "both.pem"), filepath.Join(t.TempDir(), "cert.pem")
	must(t, os.WriteFile(cert, certPEM, 0o600),
		os.WriteFile(both, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), certPEM...), 0o600))
	return both, cert
}

func freeAddr(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	addr := l.Addr().String()
	must(t, l.Close())
	return addr
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if !errors.Is(err, sdk.ErrUnavailable) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
		t.Fatalf("got %v; want %q", err, want)
	}
}

// These share a broker of their own, since each start takes seconds.
func TestSecurityAndOutage(t *testing.T) {
	t.Parallel()
	both, cert := selfSigned(t)
	sasl, ssl := freeAddr(t), freeAddr(t)
	const module = "org.apache.kafka.common.security."
	broker := brokertest.Kafka(t,
		"listeners=SASL_PLAINTEXT://"+sasl+",SSL://"+ssl,
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config="+module+`plain.PlainLoginModule required user_esb="secret" user_guest="secret";`,
		"listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config="+module+"scram.ScramLoginModule required;",
		"listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config="+module+"scram.ScramLoginModule required;",
		"ssl.keystore.type=PEM", "ssl.keystore.location="+both, "ssl.truststore.type=PEM", "ssl.truststore.location="+cert, "ssl.client.auth=required",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS;User:esb;User:CN=esb",
		launch.ManagedPolicy)
	login := func(c *cluster, mechanism, user, password string) *node {
		return c.open("brokers", sasl, "sasl.mechanism", mechanism, "sasl.username", user, "sasl.password", password)
	}

	for mechanism, scram := range map[string]sarama.ScramMechanismType{"plain": 0, "SCRAM-SHA-256": sarama.SCRAM_MECHANISM_SHA_256, "SCRAM-SHA-512": sarama.SCRAM_MECHANISM_SHA_512} {
		t.Run(mechanism, func(t *testing.T) {
			c := clusterAt(t, broker.Addr)
			if scram != 0 {
				_, err := c.admin.UpsertUserScramCredentials([]sarama.AlterUserScramCredentialsUpsert{{Name: "esb", Mechanism: scram, Iterations: 4096, Salt: []byte("salt"), Password: []byte("secret")}})
				must(t, err)
			}
			n := login(c, mechanism, "esb", "secret")
			n.awaitDepth(0)
			n.add("a")
			c.openInbound("bootstrap.servers", sasl, "topic.name", c.topic, "auto.offset.reset", "earliest", "security.protocol", "SASL_PLAINTEXT",
				"sasl.mechanism", mechanism, "sasl.jaas.config", module+`Module required username='esb' password = "secret";`).deliver("a")
			refused(t, login(c, mechanism, "esb", "not the secret").try("b"), "wrong credentials")
		})
	}

	asGuest := func(c *cluster, pairs ...string) *node {
		return c.open(append(pairs, "brokers", sasl, "sasl.mechanism", "PLAIN", "sasl.username", "guest", "sasl.password", "secret")...)
	}
	t.Run("MissingPermissions", func(t *testing.T) { eachMissingPermissionIsNamed(clusterAt(t, broker.Addr), asGuest) })
	t.Run("UnseenLimit", func(t *testing.T) { aLimitThatEsbMayNotSeeFailsOnlyTheLargeMessage(clusterAt(t, broker.Addr), asGuest) })
	t.Run("HiddenGroups", func(t *testing.T) { truncationSparesHiddenGroups(clusterAt(t, broker.Addr), asGuest) })
	t.Run("ManagedService", func(t *testing.T) { aManagedServiceGetsTheSettingsThatItTakes(clusterAt(t, broker.Addr)) })

	t.Run("TLS", func(t *testing.T) {
		c := clusterAt(t, broker.Addr)
		n := c.open("brokers", ssl, "tls.ca.file", cert, "tls.cert.file", cert, "tls.key.file", both)
		n.add("a")
		n.deliver("a")
		refused(t, c.open("brokers", ssl, "tls", "true").try("b"), "not trusted")
	})

	c := clusterAt(t, broker.Addr)
	n := c.open()
	n.add("before")
	consumer := n.consume(0)
	n.expect(consumer, "before")
	broker.Kill()
	<-consumer.(sdk.Revocable).Revoked()
	late := c.open()
	refused(t, n.try("during"), broker.Addr)
	refused(t, late.try("during"), broker.Addr)
	broker.Start()
	late.add("after")
	n.add("after")
	eventually(t, "the group", func() bool { _, err := n.Count(t.Context()); return err == nil })
	n.deliver("before", "after", "after")

	broker.Freeze()
	refused(t, n.try("frozen"), "no answer")
	eventually(t, "the link to be given up", func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return n.link == nil
	})
	broker.Thaw()
	eventually(t, "a write", func() bool { return n.try("thawed") == nil })
}
