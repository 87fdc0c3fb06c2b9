package load_test

import (
	"os"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

func writeFileProperties(t *testing.T, content string) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.Mkdir("conf", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile("conf/file.properties", []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAFilePropertyKeepsItsContinuedLinesAndEscapes(t *testing.T) {
	writeFileProperties(t, "path=/orders\\\r\n  /\\uD83D\\uDE00\r\n")
	bus := bustest.Start(t, bustest.Proxy(`<log level="custom"><property name="path" expression="get-property('file', 'path')"/></log><respond/>`))
	bus.Post("text/plain", "x")
	if !strings.Contains(bus.Log(), "/orders/😀") {
		t.Errorf("the log lacks the whole value: %s", bus.Log())
	}
}

func TestFilePropertiesThatAreNotUTF8AreAFinding(t *testing.T) {
	writeFileProperties(t, "url=http://h/caf\xe9\n")
	_, findings := bustest.Load(`<endpoint name="e"><address uri="$FILE:url"/></endpoint>`)
	if len(findings) != 1 || !strings.Contains(findings[0].Message, "file.properties cannot be read: it is not UTF-8") {
		t.Errorf("the findings are %v", findings)
	}
}
