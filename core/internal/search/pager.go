package search

import (
	"context"
	"errors"
	"time"

	"github.com/esb/esb/sdk"
)

const (
	// pageSize is large since a broker reads its queue from the head for each page. [sdk.MaxBatchBytes] bounds a page too.
	pageSize = 4096
	// pageTimeout is how long a store has for one page.
	pageTimeout = 30 * time.Second
	// longPage is how many records take long enough to look at that the next page is read meanwhile.
	longPage = 1024
)

// ErrSlow says that a store took too long over a page.
var ErrSlow = errors.New("the store did not answer in time")

// pager reads a store's pages, one call at a time. Its user calls dropAhead at the end.
type pager struct {
	browser sdk.Browser
	ahead   *reading
}

// reading is a page that is on its way. Its results are set once done is closed.
type reading struct {
	after  string
	cancel context.CancelFunc
	done   chan struct{}

	page    sdk.Page
	partial string
	err     error
}

// read returns a page. Where a store shows no more, that is an empty last page and the reason.
func (p *pager) read(ctx context.Context, after string, limit int) (page sdk.Page, partial string, err error) {
	ahead := p.ahead
	if ahead != nil && ahead.after == after && limit == pageSize {
		<-ahead.done
		p.dropAhead()
		page, partial, err = ahead.page, ahead.partial, ahead.err
	} else {
		p.dropAhead()
		page, partial, err = p.browse(ctx, after, limit)
	}
	if err == nil && limit == pageSize && len(page.Records) >= longPage && page.Next != "" {
		p.readAhead(ctx, page.Next)
	}
	return page, partial, err
}

func (p *pager) readAhead(ctx context.Context, after string) {
	ctx, cancel := context.WithCancel(ctx)
	r := &reading{after: after, cancel: cancel, done: make(chan struct{})}
	p.ahead = r
	go func() {
		defer close(r.done)
		r.page, r.partial, r.err = p.browse(ctx, after, pageSize)
	}()
}

// dropAhead returns once no call to the store is under way.
func (p *pager) dropAhead() {
	if p.ahead == nil {
		return
	}
	p.ahead.cancel()
	<-p.ahead.done
	p.ahead = nil
}

func (p *pager) browse(ctx context.Context, after string, limit int) (page sdk.Page, partial string, err error) {
	bounded, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	page, err = p.browser.Browse(bounded, after, limit)
	switch {
	case errors.Is(err, sdk.ErrHidden):
		return sdk.Page{}, err.Error(), nil
	case err != nil && ctx.Err() != nil:
		return sdk.Page{}, "", ctx.Err()
	case err != nil && bounded.Err() != nil && !errors.Is(err, sdk.ErrUnavailable):
		return sdk.Page{}, "", ErrSlow
	}
	return page, "", err
}
