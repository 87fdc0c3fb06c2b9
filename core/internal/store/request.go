package store

import (
	"sync"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// requestState is what the writes of one request to one store have in common. It lives in the
// request's Memo, so that what concerns the whole request is worked out once and not for each part.
type requestState struct {
	// bodyDigest is that of the request's body.
	bodyDigest func() digest

	mu          sync.Mutex
	splits      map[*message.Message]split
	occurrences map[keyAndPart]int
	claims      map[string]*claim
}

// memoKey finds a store's requestState in a Memo.
type memoKey struct{ store string }

type keyAndPart struct{ key, part string }

// split tells of a message as it was before it was split.
type split struct {
	body digest
	// key is the message's idempotency key, and keyWithoutBody what its headers and properties alone give.
	key            string
	keyWithoutBody string
}

// claim is a request's first use of a key. Its other parts with that key wait for the store's answer
// and go by it.
type claim struct {
	mu       sync.Mutex
	answered bool
	// earlier is nil if this request was the first to have the key.
	earlier *sdk.RepeatError
}

func stateOf(request *flow.Request, store string) *requestState {
	state, known := request.Memo.Load(memoKey{store})
	if !known {
		state, _ = request.Memo.LoadOrStore(memoKey{store}, &requestState{
			bodyDigest:  sync.OnceValue(func() digest { return digestOf(request.Body) }),
			splits:      map[*message.Message]split{},
			occurrences: map[keyAndPart]int{},
			claims:      map[string]*claim{},
		})
	}
	return state.(*requestState)
}

// countWrite returns how many writes a part has made with a key, this one included. One that failed
// counts too, or a fault handler's write would take the key of the message that was not stored.
func (r *requestState) countWrite(key, part string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.occurrences[keyAndPart{key, part}]++
	return r.occurrences[keyAndPart{key, part}]
}

func (r *requestState) claimOf(key string) *claim {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.claims[key] == nil {
		r.claims[key] = new(claim)
	}
	return r.claims[key]
}

// splitOf looks at the message that a write is a part of, once for all its parts.
func (s *Set) splitOf(d Definition, state *requestState, memory *budget.Claim, whole *message.Message) split {
	if whole == nil {
		return split{}
	}
	state.mu.Lock()
	defer state.mu.Unlock()
	found, known := state.splits[whole]
	if known {
		return found
	}
	env, leave := s.env()
	defer leave()
	// Errors are not logged: an expression that was written for a part need not suit the whole. What
	// stays empty matches no part's key.
	_ = flow.Guard(s.logger, func() error {
		x := d.Expressions[sdk.ParamIdempotencyKey]
		m := whole.Copy()
		found.key, _ = keyOf(env, x, memory, m)
		_, body, err := m.Outgoing("")
		if err == nil {
			found.body = digestOf(body)
		}
		m.SetBody(nil)
		found.keyWithoutBody, _ = keyOf(env, x, memory, m)
		return nil
	})
	state.splits[whole] = found
	return found
}
