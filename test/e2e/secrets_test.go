package e2e

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"html"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/crypto/bcrypt"
)

const harmless = "harmless marker"

// secretEndpoints are those of testdata/secrets.xml. Nothing gets through to the last two.
var secretEndpoints = []string{"basic", "client", "owner", "code", "signed", "vault", "denied", "barred"}

// The kinds of secret that esb sends, by their files in --secrets and their variables in --env-file.
var (
	sentFromFiles = map[string]string{
		"client": "client secret of clientCredentials", "in-flow": "file in a flow",
		"in-path": "file in an address", "in-header": "file in an endpoint's property",
	}
	sentFromVariables = map[string]string{
		"ERP_LOGIN": "password of basicAuth", "IN_FLOW": "variable in a flow", "IN_QUERY": "variable in an address",
		"OWNER_CLIENT": "client secret of passwordCredentials", "OWNER_LOGIN": "password of passwordCredentials",
		"DENIED_CLIENT": "refused client secret", "DENIED_LOGIN": "refused password", "CODE_REFRESH": "refresh token",
	}
)

// marked is a bus in which each secret is a marker.
type marked struct {
	*bus
	*markers
	servers *indiscreet
	seen    evidence
	// door is the inbound endpoint's address.
	door    string
	issuing ed25519.PrivateKey
	// edition is a part of each kind that can be rotated.
	edition string
}

func TestNoSecretIsShownTracedOrWritten(t *testing.T) {
	t.Parallel()
	receiver := startReceiver(t)
	b := newMarked(t, receiver)
	b.plant("first")
	b.seen.command(b.bus, 0, "validate")
	b.start()
	b.callWithCredentials()
	b.deliver(1)

	b.refuseAReload()
	b.plant("rotated")
	b.seen.add("commands", b.ask("reload"))
	b.callWithCredentials()
	b.deliver(2)
	b.operate()
	b.seen.askEverything(b.bus)
	b.seen.add("commands", b.run(0, "data", "backup", "esb.backup").String())
	b.awaitLog("the collector did not take all spans")
	b.finish()

	// This run knows only the rotated secrets.
	b.start()
	b.deliver(3)
	b.seen.askEverything(b.bus)
	b.finish()

	// This one knows none, so it shows the records as they are stored, however they are packed.
	b.seen.command(b.bus, 0, "data", "check")
	b.run(0, "data", "restore", "esb.backup", "--data", "restored")
	b.seen.files(b.bus, "the backup", "esb.backup")
	b.seen.files(b.bus, "the backup", "restored")
	b.seen.files(b.bus, "the data directory", ".esb")
	b.readRecordsBack()

	b.seen.add("traces", receiver.Log())
	b.seen.wantOnly(t, b.markers, harmless, "the log", "traces", "metrics", "the API", "bodies", "commands", "tracked events",
		"the backup", "the data directory", "the records")
	b.wantAllSent()
}

func newMarked(t *testing.T, receiver *otlpReceiver) *marked {
	b := &marked{bus: newBus(t), markers: &markers{cores: map[string]string{}}, seen: evidence{}, door: reservePort(t)}
	cert := certificate(t)
	b.servers = startIndiscreet(t, b.markers, cert, receiver)
	key := readFile(t, cert.KeyFile)
	b.add("TLS key", strings.Split(key, "\n")[2])
	b.write("key.pem", key, 0o600)
	b.write("cert.pem", readFile(t, cert.CertFile), 0o600)
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	b.issuing = private
	b.write("jwks.json", fmt.Sprintf(`{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": %q}]}`, base64.RawURLEncoding.EncodeToString(public)), 0o600)
	_, port, err := net.SplitHostPort(b.door)
	check(t, err)
	b.write("secrets/port", port, 0o600)
	b.Env = []string{
		"ESB_SECRETS=secrets", "ESB_ENV_FILE=esb.env", "ESB_LOG_LEVEL=debug", "ESB_ACCESS_LOG=true",
		"ESB_HTTPS=127.0.0.1:0", "ESB_TLS_CERT=cert.pem", "ESB_TLS_KEY=key.pem",
		"ESB_PROXY=http://" + url.UserPassword("esb", b.of("proxy password")).String() + "@" + b.servers.proxy.Listener.Addr().String(),
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + b.servers.collector.URL, "OTEL_BSP_SCHEDULE_DELAY=50",
		"OTEL_EXPORTER_OTLP_HEADERS=X-Team=" + url.QueryEscape(b.of("OTLP header")),
	}
	b.configure(b.artifacts()...)
	return b
}

func (b *marked) artifacts() []string {
	fill := strings.NewReplacer("ERP/", b.servers.erp.URL()+"/", "ISSUER/", b.servers.issuer.URL()+"/", "SECURE/", b.servers.secure.URL()+"/",
		"WRITTEN", html.EscapeString(b.of("client secret in the XML")))
	all := []string{fill.Replace(readFile(b.t, "testdata/secrets.xml"))}
	for _, name := range secretEndpoints {
		// A name is the one text that metrics and spans are sure to have.
		all = append(all, store(name, "badger", "track.key=$trp:X-Order"), proxy(name, fmt.Sprintf(`<store messageStore=%q/>`, name)),
			processor(name+b.plain(harmless), "forwarding", name, "target.endpoint="+name, "interval=0", "client.retry.interval=1", "max.delivery.attempts=2",
				"message.processor.failMessagesStore=failed", "message.processor.reply.sequence=choke",
				"ordering.key=wso2:vault-lookup('in-processor')"))
	}
	return all
}

// now returns the marker that a secret has in this edition.
func (b *marked) now(kind string) string { return b.of(b.edition + " " + kind) }

// plant writes an edition of all the secrets that a reload reads.
func (b *marked) plant(edition string) {
	b.edition = edition
	for file, kind := range sentFromFiles {
		b.write("secrets/"+file, b.now(kind)+"\n", 0o600)
	}
	b.write("secrets/hook", b.now("signature secret"), 0o600)
	b.write("secrets/in-store", b.now("file in a store's parameter"), 0o600)
	b.write("secrets/in-processor", b.now("file in a processor's parameter"), 0o600)
	variables := "HOOK_BEFORE=" + b.now("previous signature secret") + "\nSIGN_WITH=" + b.signSecret() + "\n"
	for name, kind := range sentFromVariables {
		variables += name + "=" + b.now(kind) + "\n"
	}
	b.write("esb.env", variables, 0o600)
	b.write("partners.keys", "shop="+b.now("API key"), 0o600)
	hash, err := bcrypt.GenerateFromPassword([]byte(b.now("caller's password")), bcrypt.MinCost)
	check(b.t, err)
	b.add(edition+" password hash", string(hash[29:]))
	b.write("users.htpasswd", "shop:"+string(hash), 0o600)
}

func (b *marked) signSecret() string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(b.now("sign secret")))
}

// callWithCredentials has each handler let a caller in and keep one out, and runs the flow that fails.
func (b *marked) callWithCredentials() {
	body := "accept " + b.plain(harmless)
	basic := func(user, kind string) string {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+b.now(kind)))
	}
	bearer := func(audience, kind string) string {
		claims := jwt.MapClaims{"iss": "login", "aud": audience, "sub": "shop", "exp": time.Now().Add(time.Hour).Unix(), "jti": b.now(kind)}
		token, err := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(b.issuing)
		check(b.t, err)
		b.add(b.edition+" signature of the "+kind, strings.Split(token, ".")[2])
		return "Bearer " + token
	}
	signature := func(kind string) string {
		mac := hmac.New(sha256.New, []byte(b.now(kind)))
		mac.Write([]byte(body))
		return "sha256=" + b.add(b.edition+" signature with the "+kind, fmt.Sprintf("%x", mac.Sum(nil)))
	}
	for _, call := range []struct {
		status              int
		path, header, value string
	}{
		{202, "/keys", "X-Api-Key", b.now("API key")},
		{401, "/keys", "X-Api-Key", b.now("wrong API key")},
		{401, "/keys?api_key=" + url.QueryEscape(b.now("API key in a query")), "Accept", "*/*"},
		{202, "/users", "Authorization", basic("shop", "caller's password")},
		{401, "/users", "Authorization", basic("shop", "wrong password")},
		{401, "/users", "Authorization", basic(b.now("password given as the name"), "wrong password")},
		{401, "/users", "Authorization", b.now("password with no scheme")},
		{202, "/tokens", "Authorization", bearer("esb", "JWT")},
		{401, "/tokens", "Authorization", bearer("another", "JWT for another")},
		{401, "/tokens", "Authorization", "Bearer " + b.now("malformed JWT")},
		{202, "/hooks", "X-Hub-Signature-256", signature("signature secret")},
		{202, "/hooks", "X-Hub-Signature-256", signature("previous signature secret")},
		{401, "/hooks", "X-Hub-Signature-256", signature("wrong signature secret")},
		{401, "/hooks", "X-Hub-Signature-256", b.now("malformed signature")},
		{500, "/services/Fault", "Accept", "*/*"},
	} {
		answer := b.request(call.status, http.MethodPost, call.path, body, call.header, call.value)
		b.seen.add("answers to callers", fmt.Sprint(answer))
	}
	answer, err := b.try(http.MethodPost, "http://"+b.door+"/", body)
	if err != nil || answer.status != http.StatusAccepted {
		b.t.Fatalf("the inbound endpoint gave %v, %v", answer, err)
	}
}

// deliver sends each endpoint a message for each answer, and waits until all are parked, or their replies.
func (b *marked) deliver(round int) {
	reachable, unreachable := secretEndpoints[:6], secretEndpoints[6:]
	send := func(name, word string) {
		b.request(http.StatusAccepted, http.MethodPost, "/services/"+name, word+" "+b.plain(harmless), "X-Order", b.plain(harmless))
	}
	for _, name := range reachable {
		for _, word := range answerWords {
			send(name, word)
		}
	}
	for _, name := range unreachable {
		send(name, "accept")
	}
	for _, name := range secretEndpoints {
		b.awaitDepth(name, 0)
	}
	b.awaitDepth("failed", round*(3*len(reachable)+len(unreachable)))
	for _, name := range reachable {
		b.awaitDepth(name+b.plain(harmless)+".replies", round*2)
	}
	signed := b.servers.secure.Requests()
	verifier, err := webhooks.NewWebhook(b.signSecret())
	check(b.t, err)
	check(b.t, verifier.Verify([]byte(signed[len(signed)-1].Body), signed[len(signed)-1].Header))
}

// refuseAReload puts secrets where findings would quote them.
func (b *marked) refuseAReload() {
	b.write("secrets/wrong", b.of("file in a wrong parameter"), 0o600)
	b.write("partners.keys", b.of("API key with no name"), 0o600)
	b.write("users.htpasswd", "shop:"+b.of("password with no hash"), 0o600)
	b.write("esb.env", readFile(b.t, b.path("esb.env"))+"SIGN_WITH="+b.of("malformed sign secret")+"\nWRONG="+b.of("variable in a wrong parameter"), 0o600)
	wrong := []string{
		store("wrong", "badger", "max.messages={wso2:vault-lookup('wrong')}"),
		processor("wrong", "forwarding", "wrong", "target.endpoint=basic", "interval={wso2:vault-lookup('WRONG')}"),
		endpoint("wrong", "http://[{wso2:vault-lookup('wrong')}"),
		`<inboundEndpoint name="Wrong" protocol="http" sequence="take"><parameters>` +
			parameters("inbound.http.port={wso2:vault-lookup('wrong')}") + `</parameters></inboundEndpoint>`,
	}
	b.seen.add("commands", b.deploy(2, wrong...))
	b.configure(append(b.artifacts(), wrong...)...)
	b.seen.command(b.bus, 2, "validate")
	b.seen.command(b.bus, 2, "reload", "--admin", b.Admin)
	contains(b.t, b.seen["commands"], "max.messages", "interval", "inbound.http.port", "********")

	b.write("esb.env", b.of("line of the env file with no name"), 0o600)
	b.seen.command(b.bus, 2, "reload", "--admin", b.Admin)
	b.configure(b.artifacts()...)
	check(b.t, os.Remove(b.path("secrets/wrong")))
}

// operate looks at parked messages with the commands, and has one corrected and parked again.
func (b *marked) operate() {
	replies := "vault" + b.plain(harmless) + ".replies"
	parked, err := b.List("failed")
	check(b.t, err)
	var id string
	for _, m := range parked {
		if m.Failure.Store == "vault" && m.Failure.Status == http.StatusUnauthorized {
			id = m.ID
		}
	}
	b.ask("store", "replay", "failed", id, "--header", "X-Debug=1")
	b.awaitDepth("failed", len(parked))
	b.awaitDepth("vault", 0)
	b.seen.get(b.bus, "the API", "/stores/failed/messages/"+id+"/original")
	b.seen.add("the API", b.api(http.MethodPost, "/stores/"+replies+"/replay", `{"all": true}`).body)
	for _, args := range [][]string{
		{"store", "ls"}, {"store", "browse", "failed"}, {"store", "browse", replies}, {"store", "failures", "failed"}, {"store", "show", "failed", id},
		{"track", b.plain(harmless)}, {"processor", "ls"}, {"processor", "show", "denied" + b.plain(harmless)},
	} {
		b.seen.add("commands", b.ask(args...))
	}
}

func (b *marked) finish() {
	b.client.CloseIdleConnections()
	b.stop()
	b.seen.add("the log", b.Log())
}

// readRecordsBack searches the stored messages with an esb that has no secret to mask.
func (b *marked) readRecordsBack() {
	b.Env = nil
	b.configure()
	b.start()
	stored := evidence{}
	stored.askEverything(b.bus)
	for _, text := range stored {
		b.seen.add("the records", text)
	}
	contains(b.t, b.seen["the records"], "vault"+b.plain(harmless)+".replies", "cannot use", "parked with stars")
}

// wantAllSent fails unless the servers got the secrets that are for them, and none that callers gave.
func (b *marked) wantAllSent() {
	want := map[string]bool{harmless: true}
	for _, kind := range []string{"proxy password", "OTLP header", "client secret in the XML", "issued refresh token",
		"access token of client", "access token of owner", "access token of code"} {
		want[kind] = true
	}
	for _, kinds := range []map[string]string{sentFromFiles, sentFromVariables} {
		for _, kind := range kinds {
			want["first "+kind] = true
			want["rotated "+kind] = true
		}
	}
	heard := b.in(b.servers.allHeard())
	for kind := range want {
		if heard[kind] == "" {
			b.t.Errorf("no server got the %s", kind)
		}
	}
	for kind, around := range heard {
		if !want[kind] {
			b.t.Errorf("a server got the %s: %q", kind, around)
		}
	}
}
