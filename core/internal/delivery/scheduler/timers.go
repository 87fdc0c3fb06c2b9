package scheduler

import (
	"container/heap"
	"time"
)

// timers is a heap of things to do later. Those for one time are done in the order in which they were set.
type timers struct {
	pending timerHeap
	count   int64
}

type timer struct {
	at     time.Time
	number int64
	do     func()
}

func (t *timers) set(at time.Time, do func()) {
	t.count++
	heap.Push(&t.pending, timer{at, t.count, do})
}

func (t *timers) fire(now time.Time) {
	for len(t.pending) > 0 && !t.pending[0].at.After(now) {
		heap.Pop(&t.pending).(timer).do()
	}
}

// first returns zero if no timer is set.
func (t *timers) first() time.Time {
	if len(t.pending) == 0 {
		return time.Time{}
	}
	return t.pending[0].at
}

type timerHeap []timer

func (h timerHeap) Len() int      { return len(h) }
func (h timerHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(x any)   { *h = append(*h, x.(timer)) }

func (h timerHeap) Less(i, j int) bool {
	if h[i].at.Equal(h[j].at) {
		return h[i].number < h[j].number
	}
	return h[i].at.Before(h[j].at)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last] = timer{}
	*h = (*h)[:last]
	return t
}
