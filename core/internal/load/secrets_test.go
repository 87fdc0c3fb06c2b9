package load_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/load"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/core/internal/secrets"
	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/sdk"
)

// vaultStore is a store whose plugin quotes its parameter "url" if that has "wrong" in it.
var vaultStore = sdk.Plugin{
	Description: sdk.Description{
		Name: "remote", Kind: sdk.KindStore, Capabilities: []sdk.Capability{sdk.Durable},
		Params: []sdk.Param{{Name: "url"}, {Name: "pin", Secret: true}},
	},
	Check: func(p sdk.Params) []sdk.Finding {
		if !strings.Contains(p["url"], "wrong") {
			return nil
		}
		return []sdk.Finding{{Param: "url", Code: sdk.Invalid, Message: "cannot use " + p["url"] + " with " + p["pin"]}}
	},
}

// loadWithSecrets takes the files of --secrets, of which ".env" is the env file.
func loadWithSecrets(t *testing.T, xml string, files map[string]string, excused bool) (*load.Set, string) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	var report config.Report
	if excused {
		report.ExcuseUnset()
	}
	report.UseSecrets(secrets.Paths{Dir: dir, EnvFile: filepath.Join(dir, ".env")})
	root := report.Parse("esb.xml", []byte("<definitions>"+xml+"</definitions>"))
	set := load.Build(config.Artifacts([]*config.Element{root}), bustest.Classes(vaultStore, forwarding.Plugin()), new(pool.Pool).NewHolder())
	return set, fmt.Sprint(report.Finish())
}

func remoteStore(parameters string) string {
	return `<messageStore name="s" class="remote">` + parameters + `</messageStore>`
}

func TestEachVaultFormGivesAParameterItsSecret(t *testing.T) {
	files := map[string]string{
		"f": "Fi@le&1/x\n", "kv/erp/pw": "Hashi-1x", "nested": "$secret{f}",
		".env": "V=Vari-able1\nINDIRECT={wso2:vault-lookup('f')}",
	}
	for written, want := range map[string]string{
		`{wso2:vault-lookup('f')}`:                      "Fi@le&1/x",
		` wso2:vault-lookup( "f" , 'ignored' ) `:        "Fi@le&1/x",
		`{wso2:vault-lookup('f','DOCKER','false')}`:     "Fi@le&1/x",
		`{wso2:vault-lookup('V', 'ENV', 'false')}`:      "Vari-able1",
		`${wso2-vault('V')}:$secret{f}`:                 "Vari-able1:Fi@le&1/x",
		`{hashicorp:vault-lookup('kv/erp','pw')}`:       "Hashi-1x",
		`${hashicorp-vault('kv','/erp','pw')}`:          "Hashi-1x",
		`$SYSTEM:V`:                                     "Vari-able1",
		`$SYSTEM:INDIRECT`:                              "Fi@le&1/x",
		`$secret{nested}`:                               "$secret{f}",
		`amqp://u:$secret{f}@host`:                      "amqp://u:Fi%40le%261%2Fx@host",
		`amqp://u:$secret{f}@id/v?brokerlist='tcp://h'`: "amqp://u:Fi@le&1/x@id/v?brokerlist='tcp://h'",
		`https://host/$secret{f}?k=$secret{f}`:          "https://host/Fi@le&1/x?k=Fi%40le%261%2Fx",
		`jms:/q?password=$secret{f}`:                    "jms:/q?password=Fi%40le%261%2Fx",
	} {
		set, findings := loadWithSecrets(t, remoteStore(`<parameter name="url">`+written+`</parameter>`), files, false)
		if got := set.Stores[0].Params["url"]; got != want || findings != "[]" {
			t.Errorf("%s gives %q, %s; want %q", written, got, findings, want)
		}
	}
	set, findings := loadWithSecrets(t, remoteStore(`<parameter name="pin" expression="wso2:vault-lookup('V')"/>`), files, false)
	if got := set.Stores[0].Params["pin"]; got != "Vari-able1" || findings != "[]" {
		t.Errorf("an expression gives %q, %s", got, findings)
	}
}

func TestABadLookupStopsTheLoadAndOnlyAMissingSecretIsExcused(t *testing.T) {
	files := map[string]string{"f": "Some-value1", "empty": "\n", ".env": ""}
	inXPath := func(call string) string {
		return `<sequence name="q"><property name="p" expression="` + call + `"/></sequence>`
	}
	inParameter := func(call string) string { return remoteStore(`<parameter name="pin">{` + call + `}</parameter>`) }
	for _, c := range []struct {
		call, want string
		excused    bool
	}{
		{"wso2:vault-lookup('absent')", `the secret "absent" has no value`, true},
		{"wso2:vault-lookup('empty')", "its file is empty", true},
		{"wso2:vault-lookup('f','ENV','false')", "no variable has that name", true},
		{"hashicorp:vault-lookup('a','b')", `the secret "a/b" has no value`, true},
		{"wso2:vault-lookup('f','FILE','true')", "keep the plain value", false},
		{"wso2:vault-lookup('f','REG','false')", "write 'ENV', 'FILE' or 'DOCKER'", false},
		{"wso2:vault-lookup('../f')", "starts with a dot", false},
		{"hashicorp:vault-lookup('f')", "takes a path and a field", false},
		{"wso2:vault-lookup()", "alias", false},
		{"wso2:vault-lookup($ctx:a,'ENV','false')", "alias", false},
	} {
		for _, xml := range []string{inXPath(c.call), inParameter(c.call)} {
			_, findings := loadWithSecrets(t, xml, files, false)
			if !strings.HasPrefix(findings, "[esb.xml:1:") || !strings.Contains(findings, c.want) || strings.Count(findings, "error:") != 1 {
				t.Errorf("%s: got %s, want one error with %q", xml, findings, c.want)
			}
			_, findings = loadWithSecrets(t, xml, files, true)
			if (findings == "[]") != c.excused {
				t.Errorf("%s with --no-secrets: got %s", xml, findings)
			}
		}
	}
}

func TestAClassTakesASecretAndAPlainValueIsWarnedOf(t *testing.T) {
	t.Setenv("SIGNING", "For-a-mediator-1")
	var got sdk.Params
	signer := sdk.Plugin{
		Description: sdk.Description{Name: "signer", Kind: sdk.KindMediator, Params: []sdk.Param{{Name: "a"}, {Name: "b"}}},
		NewMediator: func(p sdk.Params) (sdk.Mediator, error) {
			got = p
			return nil, nil
		},
	}
	_, findings := bustest.Load(`<sequence name="q"><property name="p" value="{wso2:vault-lookup('SIGNING')}"/><class name="signer">
		<property name="a" value="{wso2:vault-lookup('SIGNING')}"/><property name="b" expression="wso2:vault-lookup('SIGNING')"/></class></sequence>`, signer)
	if got["a"] != "For-a-mediator-1" || got["b"] != got["a"] {
		t.Errorf("the mediator got %v", got)
	}
	if len(findings) != 1 || !strings.Contains(findings[0].Message, "value is plain text") {
		t.Errorf("got %v", findings)
	}
}

func TestAFindingQuotesNoSecret(t *testing.T) {
	xml := remoteStore(`<parameter name="url">$secret{f}</parameter><parameter name="pin">$SYSTEM:P</parameter>`)
	_, findings := loadWithSecrets(t, xml, map[string]string{"f": "wrong-Url-1", ".env": "P=Pin-0f-store"}, false)
	if !strings.Contains(findings, "cannot use ******** with ********") {
		t.Errorf("got %s", findings)
	}
}

func TestARotationChangesTheFingerprintOfOnlyWhatUsesTheSecret(t *testing.T) {
	processor := func(name, key string) string {
		return `<messageProcessor name="` + name + `" class="forwarding" messageStore="s" targetEndpoint="e">
			<parameter name="ordering.key">` + key + `</parameter></messageProcessor>`
	}
	xml := remoteStore("") + processor("a", "hmac-generate($trp:K, wso2:vault-lookup('a'))") + processor("b", "concat($trp:K, $sys:B)") +
		processor("c", "wso2:vault-lookup('c')")
	before, findings := loadWithSecrets(t, xml, map[string]string{"a": "Key-a-one", "c": "Key-c-one", ".env": "B=1"}, false)
	after, _ := loadWithSecrets(t, xml, map[string]string{"a": "Key-a-two", "c": "Key-c-one", ".env": "B=2"}, false)
	var changed []string
	for i, p := range before.Processors {
		if p.Fingerprint() != after.Processors[i].Fingerprint() {
			changed = append(changed, p.Name)
		}
	}
	if fmt.Sprint(changed) != "[a b]" || strings.Contains(findings, "error") {
		t.Errorf("changed: %v; findings: %s", changed, findings)
	}
}

func TestARefusalThatQuotesASecretIsKeptMaskedEvenWhereItIsCut(t *testing.T) {
	const secret = "Echoed-by-the-backend-1"
	t.Setenv("ECHOED", secret)
	bus := bustest.Start(t, `<sequence name="q"><header name="X-K" scope="transport" expression="wso2:vault-lookup('ECHOED')"/>
		<call blocking="true"><endpoint><address uri="$BACKEND"/></endpoint></call></sequence>`)
	bus.Reply(http.StatusUnauthorized, "text/plain", secret+strings.Repeat(".", sdk.MaxReply-len(secret)-6)+secret)
	failure := bus.Inject("q", &sdk.Record{ID: "1", Body: []byte("x")}).Failure
	if got := strings.ReplaceAll(string(failure.Reply), ".", ""); got != "****************" {
		t.Errorf("the reply is kept as %q", got)
	}
}
