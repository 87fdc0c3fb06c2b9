package main

import (
	"fmt"
	"slices"
	"strings"
)

// lane is a store and its processor. Each client's messages go to the lanes in turn.
type lane struct {
	name    string
	workers int
	// batch is batch.size, if it is set.
	batch int
	// defers sets retry.mode, and has the backend refuse some messages for a while.
	defers bool
	// keyed sets ordering.key.
	keyed bool
}

// No lane may repeat [settle] messages after a crash.
var allLanes = []lane{
	{name: "ordered", workers: 1},
	{name: "parallel", workers: 16},
	{name: "deferred", workers: 16, defers: true},
	{name: "keyed", workers: 16, defers: true, keyed: true},
	{name: "batched", workers: 1, batch: 20},
	{name: "combined", workers: 4, batch: 8, defers: true, keyed: true},
}

// ackWindow is the processors' ack.window, which they take by default.
const ackWindow = 64

func laneNames(lanes []lane) []string {
	var names []string
	for _, l := range lanes {
		names = append(names, l.name)
	}
	return names
}

// parseLanes takes names that are separated by commas.
func parseLanes(text string) ([]lane, error) {
	names := strings.Split(text, ",")
	lanes := slices.DeleteFunc(slices.Clone(allLanes), func(l lane) bool { return !slices.Contains(names, l.name) })
	if len(lanes) != len(names) {
		return nil, fmt.Errorf("name each once, from %s", strings.Join(laneNames(allLanes), ", "))
	}
	return lanes, nil
}

// mayRepeat is the bound of the fourth promise, for one crash.
func (l lane) mayRepeat() int { return l.workers*max(l.batch, 1) + ackWindow }

// sequenceOf is the same for the messages that must arrive in order, and is false if there is no order.
func (l lane) sequenceOf(m number) (string, bool) {
	if l.keyed {
		return l.name + m.key(), true
	}
	return l.name, l.workers == 1 && !l.defers
}

// parameters are its processor's. An odd edition changes them.
func (l lane) parameters(edition int) []string {
	wait := 20
	var own []string
	if l.defers {
		wait = 200
		own = append(own, "retry.mode=deferred")
	}
	if l.keyed {
		own = append(own, "ordering.key=$trp:"+keyHeader)
	}
	if l.batch > 0 {
		own = append(own, fmt.Sprint("batch.size=", l.batch), "batch.wait=20")
	}
	return append(own, "interval=0", "max.delivery.attempts=-1", "fail.status.codes=422", "message.processor.failMessagesStore="+failStore,
		"store.connection.retry.interval=100", fmt.Sprint("member.count=", l.workers), fmt.Sprint("client.retry.interval=", wait+edition%2))
}

// counts has a number for each lane of a run.
type counts []int

// leastGain is how far the slowest lane has come since an earlier count.
func (c counts) leastGain(since counts) int {
	gains := slices.Clone(c)
	for i := range gains {
		gains[i] -= since[i]
	}
	return slices.Min(gains)
}
