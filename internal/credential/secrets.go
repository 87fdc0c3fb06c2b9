package credential

import (
	"strings"
	"sync"
)

// secrets has as its keys the values that were given to Remember.
var secrets sync.Map

// Remember has [Mask] hide a secret's value in any text from now on.
func Remember(secret string) {
	if len(secret) >= minKnown {
		secrets.Store(secret, nil)
	}
}

func maskSecrets(text string) string {
	for secret := range secrets.Range {
		text = strings.ReplaceAll(text, secret.(string), Masked)
	}
	return text
}
