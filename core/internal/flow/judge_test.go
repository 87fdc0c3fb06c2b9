package flow

import (
	"errors"
	"fmt"
	"testing"

	"github.com/esb/esb/sdk"
)

func TestJudge(t *testing.T) {
	var (
		broke   = debt{cause: mediatorFailed, fault: Faultf(CodeGeneral, "broke")}
		down    = debt{cause: sendFailed, fault: Faultf(CodeConnectFailed, "down")}
		oneWay  = debt{cause: oneWayFailed, fault: Faultf(401, "one-way")}
		refusal = debt{cause: refused, fault: Faultf(404, "refusal")}
		full    = debt{cause: storeFailed, fault: AsFault(fmt.Errorf("%w", sdk.ErrFull))}
		disk    = debt{cause: storeFailed, fault: AsFault(errors.New("disk"))}
	)
	as := func(d debt, how settlement) debt { d.settled = how; return d }
	seen := func(d debt) debt { d.answered = true; return d }
	chose := func(d debt, status int) debt { d.chosenStatus = status; return d }
	answer := func(status int) *response { return &response{Answer: Answer{Status: status}} }
	chosen := func(status int) *response { return &response{Answer: Answer{Status: status}, statusChosen: true} }
	echo := &response{Answer: Answer{Status: 200}, echoes: true}

	type verdict struct {
		status   int
		answered bool
		fault    string
		dropped  bool
	}
	for name, c := range map[string]struct {
		account
		owes []debt
		want verdict
	}{
		"a caller, and nothing went wrong": {account{callerWaits: true}, nil, verdict{status: 202}},
		"an answer":                        {account{callerWaits: true, response: answer(201)}, nil, verdict{status: 201, answered: true}},
		"a fault":                          {account{callerWaits: true}, []debt{broke}, verdict{status: 500, fault: "broke"}},
		"a fault that was made up for":     {account{callerWaits: true}, []debt{as(full, handedOff)}, verdict{status: 202}},
		"a full store":                     {account{callerWaits: true}, []debt{full}, verdict{status: 503, fault: "store is full"}},
		"a full store in a handler":        {account{callerWaits: true}, []debt{down, full}, verdict{status: 503, fault: "store is full"}},
		"a refusal that nobody sees":       {account{callerWaits: true}, []debt{refusal}, verdict{status: 500, fault: "refusal"}},
		"a refusal that the caller sees":   {account{callerWaits: true, response: answer(404)}, []debt{seen(refusal)}, verdict{status: 404, answered: true}},
		"a refusal that was overruled":     {account{callerWaits: true}, []debt{as(refusal, waived)}, verdict{status: 202}},
		"another branch's fault":           {account{callerWaits: true, response: chosen(200)}, []debt{down}, verdict{status: 500, fault: "down"}},
		"a branch that never ended":        {account{callerWaits: true, unfinished: 2}, nil, verdict{status: 500, fault: "the flow ended before 2 of its branches had"}},

		"a handler's status":                   {account{callerWaits: true, response: chosen(200)}, []debt{seen(full)}, verdict{status: 200, answered: true}},
		"a handler's status, with no answer":   {account{callerWaits: true}, []debt{chose(broke, 400)}, verdict{status: 400, fault: "broke"}},
		"a handler's success, with no answer":  {account{callerWaits: true}, []debt{chose(broke, 200)}, verdict{status: 500, fault: "broke"}},
		"a handler's 202 after a failed store": {account{callerWaits: true, response: chosen(202)}, []debt{seen(full)}, verdict{status: 503, fault: "store is full"}},
		"a handler's 202 after a second store": {account{callerWaits: true, response: chosen(202)}, []debt{as(seen(full), handedOff)}, verdict{status: 202, answered: true}},
		"a handler's 202 after a failed send":  {account{callerWaits: true, response: chosen(202)}, []debt{seen(down)}, verdict{status: 202, answered: true}},
		"a 202 from before the fault":          {account{callerWaits: true, response: answer(202)}, []debt{seen(down)}, verdict{status: 500, answered: true, fault: "down"}},
		"no status after a full store":         {account{callerWaits: true, response: answer(200)}, []debt{seen(full)}, verdict{status: 503, answered: true, fault: "store is full"}},
		"no status after a broken store":       {account{callerWaits: true, response: answer(200)}, []debt{seen(disk)}, verdict{status: 500, answered: true, fault: "disk"}},
		"no status after a one-way send":       {account{callerWaits: true, response: answer(401)}, []debt{seen(oneWay)}, verdict{status: 500, answered: true, fault: "one-way"}},
		"no status, and a full store last":     {account{callerWaits: true, response: answer(200)}, []debt{seen(oneWay), seen(full)}, verdict{status: 503, answered: true, fault: "store is full"}},
		"no status, and only an echo":          {account{callerWaits: true, response: echo}, []debt{seen(down)}, verdict{status: 500, answered: true, fault: "down"}},
		"no status, and a body of its own":     {account{callerWaits: true, response: answer(200)}, []debt{seen(down)}, verdict{status: 200, answered: true}},
		"an echo of a message that is safe":    {account{callerWaits: true, response: echo}, []debt{as(seen(down), handedOff)}, verdict{status: 200, answered: true}},
		"a branch that was given up":           {account{callerWaits: true}, []debt{as(down, givenUp)}, verdict{status: 202}},
		"given up, with a status":              {account{callerWaits: true}, []debt{chose(as(down, givenUp), 502)}, verdict{status: 502, fault: "down"}},

		"an attempt that went well":      {account{handOffs: 1}, nil, verdict{}},
		"a sequence that only ends":      {account{}, nil, verdict{}},
		"a drop":                         {account{dropped: true}, nil, verdict{dropped: true}},
		"a drop after a hand-off":        {account{dropped: true, handOffs: 1}, nil, verdict{}},
		"a drop after a fault":           {account{dropped: true}, []debt{down}, verdict{status: 500, fault: "down"}},
		"an alert after a fault":         {account{handOffs: 1}, []debt{down}, verdict{status: 500, fault: "down"}},
		"the backend's fault is the one": {account{}, []debt{down, full}, verdict{status: 500, fault: "down"}},
		"ESB_HANDLED after an alert":     {account{handOffs: 1}, []debt{as(down, givenUp)}, verdict{dropped: true}},
		"one of two faults made up for":  {account{handOffs: 1}, []debt{as(down, handedOff), refusal}, verdict{status: 500, fault: "refusal"}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, d := range c.owes {
				c.debts = append(c.debts, &d)
			}
			outcome := judge(c.account)
			got := verdict{status: outcome.Status, answered: outcome.Answer != nil, dropped: outcome.Dropped != ""}
			if outcome.Fault != nil {
				got.fault = outcome.Fault.Err.Error()
			}
			if got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
			if got.answered && outcome.Answer.Status != outcome.Status {
				t.Errorf("the answer has the status %d", outcome.Answer.Status)
			}
		})
	}
}
