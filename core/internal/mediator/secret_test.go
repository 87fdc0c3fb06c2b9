package mediator_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/sdk"
)

func TestASecretThatIsUnsetOrEmptyIsAFinding(t *testing.T) {
	t.Setenv("ESB_TEST_EMPTY", "")
	t.Setenv("ESB_TEST_SET", "key")
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "conf"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "conf", "file.properties"), []byte("empty=\nset=key\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	signer := sdk.Plugin{
		Description: sdk.Description{Name: "signer", Kind: sdk.KindMediator, Params: []sdk.Param{{Name: "pin", Secret: true}, {Name: "note"}}},
		NewMediator: func(sdk.Params) (sdk.Mediator, error) { return copyBodyToP{}, nil },
	}
	sign := func(key string) string {
		return setP(`expression="hmac-generate($sys:ESB_TEST_UNSET, ` + key + `, 'HmacSHA256')"`)
	}
	class := func(name, value string) string {
		return `<class name="signer"><property name="` + name + `" value="` + value + `"/></class>`
	}
	// The value is a part of the one finding, or empty for none.
	for mediator, want := range map[string]string{
		sign(`$sys:ESB_TEST_KEY`):                        "ESB_TEST_KEY",
		sign(`$sys:ESB_TEST_EMPTY`):                      "ESB_TEST_EMPTY",
		sign(`get-property('env', 'ESB_TEST_KEY')`):      "ESB_TEST_KEY",
		sign(`get-property('system', 'ESB_TEST_EMPTY')`): "ESB_TEST_EMPTY",
		sign(`get-property('file', 'empty')`):            `"empty"`,
		sign(`get-property('file', 'absent')`):           `"absent"`,
		sign(`concat('v1', $sys:ESB_TEST_KEY)`):          "ESB_TEST_KEY",
		sign(`''`):                                       "empty key",
		sign(`$sys:ESB_TEST_SET`):                        "",
		sign(`get-property('file', 'set')`):              "",
		sign(`$ctx:key`):                                 "",

		`<header name="Authorization" scope="transport" expression="concat('Bearer ', $sys:ESB_TEST_KEY)"/>`: "ESB_TEST_KEY",
		`<property name="X-Api-Key" scope="transport" expression="$sys:ESB_TEST_EMPTY"/>`:                    "ESB_TEST_EMPTY",
		`<header name="X-Region" scope="transport" expression="$sys:ESB_TEST_EMPTY"/>`:                       "",
		`<filter xpath="$trp:X-Key = $sys:ESB_TEST_TOKEN"><drop/></filter>`:                                  "ESB_TEST_TOKEN",
		`<filter xpath="$sys:ESB_TEST_TOKEN != $url:key"><drop/></filter>`:                                   "ESB_TEST_TOKEN",
		`<filter xpath="$sys:ESB_TEST_TOKEN != ''"><drop/></filter>`:                                         "",

		class("pin", "$SYSTEM:ESB_TEST_EMPTY"):  "$SYSTEM:ESB_TEST_EMPTY is empty",
		class("pin", "$FILE:empty"):             "$FILE:empty is empty",
		class("pin", "$FILE:set"):               "",
		class("note", "$SYSTEM:ESB_TEST_EMPTY"): "",
	} {
		_, findings := bustest.Load(bustest.Proxy(mediator+`<respond/>`), signer)
		findings = slices.DeleteFunc(findings, func(f config.Finding) bool { return f.Severity != config.Error })
		if want == "" && len(findings) > 0 || want != "" && (len(findings) != 1 || !strings.Contains(findings[0].Message, want)) {
			t.Errorf("%s: got %v, want %q", mediator, findings, want)
		}
	}
}

func TestNothingIsSignedWithAnEmptyKey(t *testing.T) {
	sign := func(key string) string { return setP(`expression="hmac-generate('text', ` + key + `)"`) }
	run(t, `<localEntry key="key"/>`, map[string]change{
		"unset":    {sign(`$ctx:key`), xmlType, `<a/>`, "fault", "the key is unset or empty"},
		"an entry": {sign(`get-property('key')`), xmlType, `<a/>`, "fault", "the key is unset or empty"},
		"by way of a property": {
			`<property name="key" expression="$sys:ESB_TEST_KEY"/>` + sign(`$ctx:key`), xmlType, `<a/>`, "fault", "the key is unset or empty",
		},
	})
}
