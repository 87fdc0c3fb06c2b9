//go:build wasip1

package sdk

import (
	"context"
	"errors"
	"time"
	_ "unsafe" // for go:linkname

	"github.com/esb/esb/internal/wasmabi"
)

// guest is the state of this instance, which esb calls one call at a time.
var guest struct {
	plugin     *Plugin
	mediators  map[uint32]Mediator
	processors map[uint32]Processor
}

// Serve is a plugin's whole main function. In Wasm it registers the plugin and returns, and what
// the plugin logs with log/slog goes to esb's log.
func Serve(p Plugin) {
	guest.plugin = &p
	guest.mediators, guest.processors = map[uint32]Mediator{}, map[uint32]Processor{}
}

// Go never runs main in a c-shared module. Calling it ourselves lets one source build both ways.
//
//go:linkname mainMain main.main
func mainMain()

func served() *Plugin {
	if guest.plugin == nil {
		mainMain()
	}
	if guest.plugin == nil {
		panic("main returned without calling sdk.Serve")
	}
	return guest.plugin
}

func fail(err error) uint32 {
	hostReply(err.Error())
	return wasmabi.Failed
}

func succeed(reply []byte) uint32 {
	hostReply(asString(reply))
	return wasmabi.OK
}

//go:wasmexport esb_abi_1
func exportVersion() {}

//go:wasmexport esb_describe
func exportDescribe() uint32 {
	p := served()
	switch {
	case p.Kind == KindMediator && p.NewMediator == nil:
		return fail(errors.New("it is a mediator, so it needs NewMediator"))
	case p.Kind == KindProcessor && p.NewProcessor == nil:
		return fail(errors.New("it is a processor, so it needs NewProcessor"))
	}
	return succeed(appendDescription(nil, p.Description))
}

//go:wasmexport esb_check
func exportCheck() uint32 {
	var list []byte
	if check := served().Check; check != nil {
		for _, f := range check(fetchParams()) {
			list = wasmabi.Append(list, f.Param, string(f.Code), f.Message)
		}
	}
	return succeed(list)
}

//go:wasmexport esb_configure
func exportConfigure(handle uint32) uint32 {
	p := served()
	if p.Kind == KindMediator {
		mediator, err := p.NewMediator(fetchParams())
		if err != nil {
			return fail(err)
		}
		if mediator == nil {
			return fail(errors.New("NewMediator returned neither a mediator nor an error"))
		}
		guest.mediators[handle] = mediator
		return wasmabi.OK
	}
	processor, err := p.NewProcessor(fetchParams())
	if err != nil {
		return fail(err)
	}
	if processor == nil {
		return fail(errors.New("NewProcessor returned neither a processor nor an error"))
	}
	guest.processors[handle] = processor
	return succeed(appendPlan(nil, processor.Plan()))
}

//go:wasmexport esb_mediate
func exportMediate(handle uint32) uint32 {
	m := new(guestMessage)
	err := guest.mediators[handle].Mediate(context.Background(), m)
	m.expired = true
	if err != nil {
		return fail(err)
	}
	return wasmabi.OK
}

//go:wasmexport esb_decide
func exportDecide(handle uint32, failures, status int32, retryAfter int64) uint32 {
	view := new(guestView)
	d := Delivery{Message: view, Failures: int(failures)}
	// Most messages have not failed, and are spared these calls.
	if failures > 0 {
		d.FailedSends = view.failures(ActionSend)
		d.FailedInjects = view.failures(ActionInject)
		d.FailedMoves = view.failures(ActionMove)
		d.Last = view.lastOutcome(int(status), time.Duration(retryAfter))
	}
	decision, err := guest.processors[handle].Decide(context.Background(), d)
	view.expired = true
	if err != nil {
		return fail(err)
	}
	return succeed(appendDecision(make([]byte, 0, 256), decision))
}
