package delivery

import (
	"fmt"
	"strings"
)

// maxText bounds text from backends and plugins that ends up in logs and in the saved state.
const maxText = 1024

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
