package credential

import (
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// The bounds of what is remembered. Beyond one, the value that was remembered longest ago is
// forgotten. Each load remembers its secrets again, so that is one which was rotated out.
const (
	maxSecrets     = 4096
	maxSecretBytes = 4 << 20
	maxTokens      = 1024
	maxTokenBytes  = 2 << 20
)

// remembered belongs to the process, as its log does.
var remembered = newMemory()

// Remember has [Mask] hide a secret's value from now on, also after it has been rotated.
func Remember(secret string) { remembered.add(remembered.secrets, secret, time.Time{}) }

// RememberUntil is [Remember] for a value that is of no use after some time, such as an access
// token. Tokens are bounded apart, so that no number of them makes esb forget a secret.
func RememberUntil(token string, until time.Time) { remembered.add(remembered.tokens, token, until) }

// RememberKey is [Remember] for a caller's key, of which one file may have any number. Keys too are
// bounded apart, within the same bounds as secrets.
func RememberKey(key string) { remembered.add(remembered.keys, key, time.Time{}) }

// HasSecrets reports whether any value is remembered.
func HasSecrets() bool { return len(remembered.index().forms) > 0 }

// MaskSecrets hides only the remembered values, for a text that should otherwise stay as it is.
func MaskSecrets(text string) string {
	masked, _ := remembered.index().mask(text, true)
	return masked
}

// MaskCutSecrets is [MaskSecrets] for a text that may have been cut at any byte.
func MaskCutSecrets(text string) string {
	text = MaskSecrets(text)
	return maskLast(text, remembered.index().startAtEnd(text))
}

// OverwriteSecrets is [MaskSecrets] for data that will be used again. It keeps the length, and leaves a
// secret that is short, a word or a number, which may be the data's own.
func OverwriteSecrets(data string) string { return remembered.index().overwrite(data) }

type memory struct {
	// current is nil after a change, so that a load with many secrets builds one index.
	current atomic.Pointer[index]

	mu                    sync.Mutex
	secrets, keys, tokens *recent
}

func newMemory() *memory {
	return &memory{
		secrets: newRecent(maxSecrets, maxSecretBytes),
		keys:    newRecent(maxSecrets, maxSecretBytes),
		tokens:  newRecent(maxTokens, maxTokenBytes),
	}
}

func (m *memory) add(to *recent, value string, until time.Time) {
	value = strings.TrimSpace(value)
	// A value of only asterisks would be found in every mask.
	if strings.Trim(value, "*") == "" {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	isNew := to.add(value, until)
	if !isNew {
		return
	}
	if to == m.tokens {
		to.dropExpired(time.Now(), value)
	}
	m.current.Store(nil)
}

// index takes the lock only for the first text after a change.
func (m *memory) index() *index {
	if x := m.current.Load(); x != nil {
		return x
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if x := m.current.Load(); x != nil {
		return x
	}
	var forms []string
	for _, e := range slices.Concat(m.secrets.values.Values(), m.keys.values.Values(), m.tokens.values.Values()) {
		forms = append(forms, e.forms...)
	}
	x := newIndex(forms)
	m.current.Store(x)
	return x
}

// recent is the values that were last added, within a number and a size.
type recent struct {
	values         *simplelru.LRU[string, *entry]
	most           int
	size, mostSize int
}

type entry struct {
	forms []string
	// until is zero for a value that does not expire.
	until time.Time
}

func newRecent(most, mostSize int) *recent {
	r := &recent{most: most, mostSize: mostSize}
	// It fails only for a size below 1.
	r.values, _ = simplelru.NewLRU(math.MaxInt, func(value string, _ *entry) { r.size -= len(value) })
	return r
}

func (r *recent) add(value string, until time.Time) (isNew bool) {
	if e, known := r.values.Get(value); known {
		if until.IsZero() || !e.until.IsZero() && until.After(e.until) {
			e.until = until
		}
		return false
	}
	// The value may be a part of a large text, which should not be kept with it.
	value = strings.Clone(value)
	r.values.Add(value, &entry{forms: formsOf(value), until: until})
	r.size += len(value)
	for r.values.Len() > 1 && (r.values.Len() > r.most || r.size > r.mostSize) {
		r.values.RemoveOldest()
	}
	return true
}

func (r *recent) dropExpired(now time.Time, except string) {
	for _, value := range r.values.Keys() {
		e, _ := r.values.Peek(value)
		if value != except && !e.until.IsZero() && e.until.Before(now) {
			r.values.Remove(value)
		}
	}
}
