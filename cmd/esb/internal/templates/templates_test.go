package templates

import (
	"bytes"
	"go/format"
	"strings"
	"testing"

	"github.com/esb/esb/sdk"
)

func TestTheGoOfANewPluginIsFormatted(t *testing.T) {
	c, err := OpenCheckout(".")
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range []sdk.Kind{sdk.KindMediator, sdk.KindProcessor, sdk.KindStore} {
		files, err := Files(kind, "2nd-try", c)
		if err != nil || files["main.go"] == nil {
			t.Fatalf("%s has no main.go: %v", kind, err)
		}
		for name, source := range files {
			if formatted, err := format.Source(source); strings.HasSuffix(name, ".go") && !bytes.Equal(formatted, source) {
				t.Errorf("%s/%s is not as gofmt writes it (error: %v)", kind, name, err)
			}
		}
	}
}
