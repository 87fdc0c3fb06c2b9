package sender

import (
	"slices"
	"sync"
	"time"
)

const (
	maxIdle = 1024
	// idleTimeout is below the 5 s after which common servers close an idle connection, so that a
	// request is rarely written to one that is closing.
	idleTimeout = 4 * time.Second
)

type origin struct{ scheme, host string }

// pool holds the idle connections of each origin, the longest idle first.
type pool struct {
	mu   sync.Mutex
	idle map[origin][]*connection
	// sweeping is set while a timer is due to close the old ones.
	sweeping bool
}

// take returns a connection that still looks open, or nil.
func (p *pool) take(to origin) *connection {
	for {
		p.mu.Lock()
		list := p.idle[to]
		if len(list) == 0 {
			p.mu.Unlock()
			return nil
		}
		c := list[len(list)-1]
		list[len(list)-1], p.idle[to] = nil, list[:len(list)-1]
		p.mu.Unlock()
		if time.Since(c.idleSince) < idleTimeout && c.isQuiet() {
			return c
		}
		c.retire()
	}
}

func (p *pool) put(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle[c.to]) >= maxIdle {
		c.retire()
		return
	}
	if p.idle == nil {
		p.idle = map[origin][]*connection{}
	}
	c.idleSince = time.Now()
	p.idle[c.to] = append(p.idle[c.to], c)
	if !p.sweeping {
		p.sweeping = true
		time.AfterFunc(idleTimeout, p.sweep)
	}
}

func (p *pool) sweep() {
	p.closeBefore(time.Now().Add(-idleTimeout))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sweeping = len(p.idle) > 0; p.sweeping {
		time.AfterFunc(idleTimeout/4, p.sweep)
	}
}

// closeBefore closes the connections that have been idle since before a time.
func (p *pool) closeBefore(limit time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for to, list := range p.idle {
		old := 0
		for ; old < len(list) && list[old].idleSince.Before(limit); old++ {
			list[old].retire()
		}
		if p.idle[to] = slices.Delete(list, 0, old); old == len(list) {
			delete(p.idle, to)
		}
	}
}
