package core_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/core"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/plugins/host"
)

// secretsRig has the folder "secrets" and the file "env".
func secretsRig(t *testing.T) *rig {
	r := newRig(t)
	r.settings.Secrets = core.SecretPaths{Dir: filepath.Dir(r.writeFile("secrets/.keep", "")), EnvFile: r.writeFile("env", "")}
	return r
}

// telling answers with the value of an expression as its version.
func telling(name, expression string) string {
	return fmt.Sprintf(`<proxy name=%q><target><inSequence><header name="X-Version" scope="transport" expression=%q/><respond/></inSequence></target></proxy>`, name, expression)
}

func TestExpressionsSeeTheSecretsOfTheLastGoodLoad(t *testing.T) {
	r := secretsRig(t)
	r.writeFile("secrets/erp", "Erp-one-1\n")
	r.writeFile("secrets/kv/erp/pw", "Hashi-one-1")
	r.writeFile("env", "\uFEFFREGION=eu$1\r\nLIVE=Live-one-1\r\n")
	artifacts := []string{
		telling("All", "concat(wso2:vault-lookup('erp'), ' ', wso2:vault-lookup('LIVE', 'ENV', 'false'), ' ', $sys:REGION, ' ', get-property('env', 'REGION'))"),
		telling("Later", "${wso2-vault('erp')}"),
		telling("HashiCorp", "hashicorp:vault-lookup('kv/erp', 'pw')"),
		telling("Computed", "wso2:vault-lookup($url:alias)"),
	}
	r.start(artifacts...)
	r.wantAnswer("Later", "", "200 Erp-one-1")
	r.wantAnswer("HashiCorp", "", "200 Hashi-one-1")
	for _, alias := range []string{"", "LIVE", "PATH", "../env", "absent"} {
		r.wantAnswer("Computed?alias="+alias, "", "500")
	}

	r.writeFile("secrets/erp", "Erp-two-2")
	r.writeFile("env", "REGION=us")
	wantError(t, r.reload(artifacts...), `the secret "LIVE" has no value`)
	r.writeFile("env", "REGION='us")
	wantError(t, r.reload(artifacts...), "1 error [")
	r.wantAnswer("All", "", "200 Erp-one-1 Live-one-1 eu$1 eu$1")
	r.wantAnswer("Computed?alias=erp", "", "200 Erp-one-1")

	r.writeFile("env", "REGION=us\nLIVE=Live-two-2")
	check(t, r.reload(artifacts...))
	r.wantAnswer("All", "", "200 Erp-two-2 Live-two-2 us us")
	r.wantAnswer("Computed?alias=erp", "", "200 Erp-two-2")
	if got := credential.Mask("Erp-one-1 Erp-two-2 Live-one-1 eu$1"); got != "******** ******** ******** eu$1" {
		t.Errorf("masked as %s", got)
	}

	if got := r.ask("POST /api/v1/artifacts?name=d.xml", telling("Deployed", "wso2:vault-lookup('erp')")); !strings.HasPrefix(got, "20") {
		t.Fatalf("the deployment answered %s", got)
	}
	r.wantAnswer("Deployed", "", "200 Erp-two-2")
	runs, err := host.Runs(r.settings.Plugins.Dir)
	if err != nil || len(runs) != 1 || core.SecretPaths(runs[0].SecretPaths) != r.settings.Secrets {
		t.Errorf("the record of the run is %+v, %v", runs, err)
	}
}

func TestWatchingFollowsAMountedSecretAndTheEnvFile(t *testing.T) {
	r := secretsRig(t)
	r.settings.Watch = true
	dir := r.settings.Secrets.Dir
	// Kubernetes updates a volume by turning one link to another folder.
	mount := func(version string) {
		r.writeFile("secrets/.."+version+"/key", "Mounted-"+version)
		check(t, os.Symlink(".."+version, filepath.Join(dir, "..next")))
		check(t, os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
	}
	mount("1")
	check(t, os.Symlink("..data/key", filepath.Join(dir, "key")))
	r.start(telling("P", "concat(wso2:vault-lookup('key'), $sys:WATCHED)"))
	mount("2")
	eventually(t, "the new secret", func() bool { return r.post("P", "") == "200 Mounted-2" })
	r.writeFile("env", "WATCHED=!")
	eventually(t, "the new variable", func() bool { return r.post("P", "") == "200 Mounted-2!" })
}

func TestSecretsCannotHoldTheDataDirectory(t *testing.T) {
	r := newRig(t)
	r.settings.Secrets.Dir = r.dir
	var findings []core.Finding
	r.settings.Report = func(found []core.Finding) { findings = found }
	r.write()
	_, err := core.Start(t.Context(), r.settings)
	wantError(t, fmt.Errorf("%w %v", err, findings), "--secrets holds the data directory")
}

func TestQueuedMessagesGoOutWithARotatedSecretWhichIsNeverShownOrStored(t *testing.T) {
	const marker = "Planted"
	r := secretsRig(t)
	r.settings.TrackFor = patience
	r.settings.TrackSize = core.MinTrackSize
	logFile, err := os.Create(filepath.Join(r.dir, "log"))
	check(t, err)
	t.Cleanup(func() { r.stop(); logFile.Close() })
	r.settings.Logger = slog.New(slog.NewMultiHandler(r.settings.Logger.Handler(),
		slog.NewJSONHandler(logFile, &slog.HandlerOptions{ReplaceAttr: core.MaskLogAttr, Level: slog.LevelDebug})))
	erp := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if key := req.Header.Get("X-Plain"); !strings.HasSuffix(key, "new") {
			w.Header().Set("X-Got", key)
			http.Error(w, fmt.Sprintf("no such %q at %s", key, req.URL), http.StatusForbidden)
		}
	}))
	defer erp.Close()
	r.writeFile("secrets/key", marker+`-"old`)
	r.writeFile("secrets/path", marker+"-path")
	r.writeFile("secrets/max", "7654321")
	artifacts := []string{
		`<messageStore name="orders" class="broker"><parameter name="max.messages">{wso2:vault-lookup('max')}</parameter></messageStore>`,
		`<messageStore name="quarantine" class="badger"/>`, intake,
		`<endpoint name="erp"><address uri="` + erp.URL + `/{wso2:vault-lookup('path')}"/>
			<property name="X-Plain" scope="transport" expression="wso2:vault-lookup('key')"/></endpoint>`,
		`<messageProcessor name="deliver" class="custom" messageStore="orders" targetEndpoint="erp"/>`,
		`<proxy name="Log"><target><inSequence><log level="custom"><property name="v" expression="concat('[', wso2:vault-lookup('key'), ']')"/></log>
			<throwError type="T" errorMessage="{wso2:vault-lookup('key')}"/></inSequence></target></proxy>`,
	}
	r.start(artifacts...)
	r.wantAnswer("Log", "", "500")
	r.wantAnswer("Orders", "refused", "202")
	r.await("GET /api/v1/stores/quarantine/messages", `no such \"********\" at /********`)

	r.await("POST /api/v1/processors/deliver/pause", "200")
	r.wantAnswer("Orders", "queued", "202")
	r.writeFile("secrets/key", marker+"-new")
	r.writeFile("secrets/max", "7654322")
	check(t, r.reload(artifacts...))
	r.await("GET /api/v1/stores/orders", `"depth":1`)
	r.await("POST /api/v1/processors/deliver/activate", "200")
	r.await("GET /api/v1/stores/orders", `"depth":0`)
	r.await("GET /api/v1/stores/quarantine", `"depth":1`)

	for _, path := range []string{"stores", "processors", "flows", "stores/quarantine/messages", "stores/quarantine/failures"} {
		got := r.ask("GET /api/v1/"+path, "")
		if !strings.HasPrefix(got, "200") || strings.Contains(got, marker) || strings.Contains(got, "765432") {
			t.Errorf("%s: %s", path, got)
		}
	}
	r.stop()
	check(t, filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(path, r.settings.Secrets.Dir) {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(marker)) || bytes.Contains(content, []byte(`"765432`)) {
			t.Errorf("%s has a secret", path)
		}
		return err
	}))
}

func TestABodyIsShownWithoutItsSecretAndTheMaskIsNotReplayedInItsPlace(t *testing.T) {
	r := secretsRig(t)
	r.writeFile("secrets/key", "In-a-body-1")
	r.start(durable, intake, telling("P", "wso2:vault-lookup('key')"))
	r.wantAnswer("Orders", "use In-a-body-1 here", "202")
	const messages = "GET /api/v1/stores/orders/messages"
	_, id, _ := strings.Cut(r.ask(messages, ""), `"id":"`)
	id, _, _ = strings.Cut(id, `"`)
	if got := r.ask(messages+"/"+id+"/body", ""); got != "200 use ******** here" {
		t.Errorf("the body is shown as %s", got)
	}
	if strings.Contains(r.ask(messages+"?text=In-a-b", ""), id) || !strings.Contains(r.ask(messages+"?text=here", ""), id) {
		t.Error("a search matches the secret, or not the rest")
	}
	wantCorrection := func(fields, want string) {
		t.Helper()
		got := r.ask("POST /api/v1/stores/orders/replay", `{"ids": ["`+id+`"], `+fields+`}`)
		if !strings.HasPrefix(got, want) || want != "200" && !strings.Contains(got, "in place of a secret") {
			t.Errorf("the correction %s answered %s, want %s", fields, got, want)
		}
	}
	wantCorrection(`"body": "use ******** there"`, "400")
	wantCorrection(`"body": "use ******** there", "force": true`, "400")
	wantCorrection(`"body": "use nothing"`, "200")
	// The original is shown masked, and the message no longer is.
	wantCorrection(`"body": "use ******** here"`, "422")
	wantCorrection(`"body": "card 4111********1111", "force": true`, "200")
	wantCorrection(`"body": "the card 4111********1111"`, "200")
}

func TestALogMasksASecretInAnyKindOfValue(t *testing.T) {
	const secret = "Logged-by-a-plugin-1"
	credential.Remember(secret)
	var log strings.Builder
	logger := slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{ReplaceAttr: core.MaskLogAttr}))
	logger.Info("got "+secret, "list", []any{secret}, "bytes", []byte(secret), secret, 1, slog.Group("g", "v", secret), "other", []int{1})
	if got := log.String(); strings.Count(got, credential.Masked) != 5 || !strings.Contains(got, `"other":[1]`) {
		t.Errorf("logged %s", got)
	}
}
