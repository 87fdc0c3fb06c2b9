package delivery

import (
	"fmt"

	"github.com/esb/esb/internal/credential"
)

// maxText bounds text from backends and plugins that ends up in logs and in the saved state.
const maxText = 1024

func clip(text string) string { return credential.Shorten(text, maxText) }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
