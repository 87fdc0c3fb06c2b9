package handler_test

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/sdk"
)

// handlerXML is a <handler>, whose properties come as names and values in turn.
func handlerXML(class string, properties ...string) string {
	xml := `<handler class="` + class + `">`
	for pair := range slices.Chunk(properties, 2) {
		xml += fmt.Sprintf(`<property name="%s" value="%s"/>`, pair[0], html.EscapeString(pair[1]))
	}
	return xml + `</handler>`
}

// guarded is the proxy P behind some handlers. It puts each message in the store S, and answers 202.
func guarded(handlers ...string) string {
	return `<messageStore name="S" class="durable"/><proxy name="P"><handlers>` + strings.Join(handlers, "") + `</handlers>
		<target><inSequence><property name="FORCE_SC_ACCEPTED" value="true" scope="axis2"/><store messageStore="S"/></inSequence></target></proxy>`
}

// writeFile returns the path of a new file.
func writeFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	err := os.WriteFile(path, []byte(content), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// storedCaller is the ESB_CALLER of a stored message, or "".
func storedCaller(r *sdk.Record) string {
	for _, p := range r.Properties {
		if p.Scope == "" && p.Name == "ESB_CALLER" {
			return p.Value
		}
	}
	return ""
}

// loadErrors returns the errors of a configuration, one a line.
func loadErrors(xml string, plugins ...sdk.Plugin) string {
	_, findings := bustest.Load(xml, plugins...)
	var lines []string
	for _, f := range findings {
		if f.Severity == config.Error {
			lines = append(lines, f.String())
		}
	}
	return strings.Join(lines, "\n")
}
