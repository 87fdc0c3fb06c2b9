package refusal

import (
	"fmt"
	"strings"
	"testing"
)

func TestHeadersHoldNoCredentialAndLoseTheLargestFirst(t *testing.T) {
	got := Header(map[string][]string{
		"Content-Security-Policy": {strings.Repeat("a", maxHeader-50)},
		"Location":                {"https://shop.example/login?token=hunter2"},
		"retry-after":             {"5"},
		"Set-Cookie":              {"session=hunter2"},
		"X-Api-Key":               {"hunter2"},
		"X-Reason":                {"locked", "closed"},
	})
	const want = "map[Location:[https://shop.example/login?token=********] Retry-After:[5] X-Reason:[locked closed]]"
	if fmt.Sprint(got) != want {
		t.Errorf("got %.200v", got)
	}
}

func TestABodyThatCannotBeUnpackedSaysSo(t *testing.T) {
	for _, encoding := range []string{"br", "gzip", "deflate"} {
		if got := string(Body([]byte("plain"), encoding)); !strings.Contains(got, "cannot unpack") {
			t.Errorf("%s: got %q", encoding, got)
		}
	}
}
