package handler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/pool"
)

// This file fetches key sets for a start or a reload, so that a wrong URL is noticed before a caller comes.

// CheckNewKeySets returns an error if a URL that only the next configuration names answers, and not
// with a usable key set. An issuer that is down is no error: a reload may be needed during its outage.
func CheckNewKeySets(ctx context.Context, running, next *pool.Holder, transport http.RoundTripper) error {
	known := pool.All[*issuerKeys](running)
	all := pool.All[*issuerKeys](next)
	errs := make([]error, len(all))
	var checking sync.WaitGroup
	for i, k := range all {
		if !slices.Contains(known, k) {
			checking.Go(func() { errs[i] = k.check(ctx, transport) })
		}
	}
	checking.Wait()
	return errors.Join(errs...)
}

func (k *issuerKeys) check(ctx context.Context, transport http.RoundTripper) error {
	set, err := k.fetch(ctx, transport)
	_, isWrong := errors.AsType[wrongAnswerError](err)
	if err != nil && !isWrong {
		return nil
	}
	if err == nil {
		err = set.checkUsable()
	}
	if err != nil {
		return fmt.Errorf("jwks %s: %w", k.shownURL(), err)
	}
	return nil
}

// FetchKeySets starts a fetch of each of a configuration's key sets, whose outcome is logged. It does
// not wait, so that no issuer delays a start, or the delivery of what is stored.
func FetchKeySets(held *pool.Holder, env *flow.Env) {
	for _, k := range pool.All[*issuerKeys](held) {
		fetchedKeys{issuerKeys: k, load: k.loads.Load()}.refresh(env)
	}
}
