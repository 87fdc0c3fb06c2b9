package wasm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/esb/esb/internal/wasmabi"
	"github.com/esb/esb/sdk"
)

// encodeParams sorts, so that equal parameters share a handle.
func encodeParams(params sdk.Params) string {
	var list []byte
	for _, name := range slices.Sorted(maps.Keys(params)) {
		list = wasmabi.Append(list, name, params[name])
	}
	return string(list)
}

func (m *Module) check(params sdk.Params) []sdk.Finding {
	reply, err := m.ask(request{export: exportCheck, params: encodeParams(params)})
	var findings []sdk.Finding
	if err == nil {
		findings, err = decodeFindings(reply)
	}
	if err != nil {
		return []sdk.Finding{{Code: sdk.Invalid, Message: fmt.Sprintf("%s could not check its parameters: %v", m.Name, err)}}
	}
	return findings
}

func decodeFindings(reply []byte) (findings []sdk.Finding, err error) {
	items, err := wasmabi.Split(reply)
	if err != nil || len(items)%3 != 0 {
		return nil, misuse("gave findings that are not a list of parameter, code and message")
	}
	for f := range slices.Chunk(items, 3) {
		code := sdk.Code(f[1])
		if !slices.Contains([]sdk.Code{sdk.Invalid, sdk.Unsupported, sdk.Unresolved, sdk.Ignored, sdk.Risk}, code) {
			return nil, misuse(fmt.Sprintf("gave the finding %q the unknown code %.40q", clip(f[2]), code))
		}
		findings = append(findings, sdk.Finding{Param: f[0], Code: code, Message: f[2]})
	}
	return findings, nil
}

type mediator struct {
	module *Module
	turns  turns
	params string
}

func (m *Module) newMediator(params sdk.Params) (sdk.Mediator, error) {
	p := &mediator{module: m, turns: newTurns(), params: encodeParams(params)}
	if _, err := m.ask(request{export: exportConfigure, params: p.params}); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *mediator) Mediate(ctx context.Context, message sdk.Message) error {
	_, err := p.module.call(ctx, p.turns, request{export: exportMediate, params: p.params, view: message, message: message})
	return err
}

type processor struct {
	module *Module
	turns  turns
	params string
	plan   sdk.Plan
}

func (m *Module) newProcessor(params sdk.Params) (sdk.Processor, error) {
	p := &processor{module: m, turns: newTurns(), params: encodeParams(params)}
	reply, err := m.ask(request{export: exportConfigure, params: p.params})
	if err != nil {
		return nil, err
	}
	if err := decodeFields(reply, "plan", &p.plan, setPlanField); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *processor) Plan() sdk.Plan { return p.plan }

func (p *processor) Decide(ctx context.Context, d sdk.Delivery) (sdk.Decision, error) {
	reply, err := p.module.call(ctx, p.turns, request{export: exportDecide, params: p.params, view: d.Message, delivery: d})
	if err != nil {
		return sdk.Decision{}, err
	}
	var decision sdk.Decision
	if err := decodeFields(reply, "decision", &decision, setDecisionField); err != nil {
		return sdk.Decision{}, err
	}
	return decision, nil
}

// decodeFields refuses a field that it does not know: to act on part of a decision could lose a message.
func decodeFields[T any](reply []byte, what string, into *T, set func(into *T, name, value string) bool) error {
	items, err := wasmabi.Split(reply)
	if err != nil || len(items)%2 != 0 {
		return misuse(fmt.Sprintf("gave a %s that is not a list of names and values", what))
	}
	for field := range slices.Chunk(items, 2) {
		if !set(into, field[0], field[1]) {
			return misuse(fmt.Sprintf("gave a %s with %.40q set to %.40q, which this esb does not understand", what, field[0], field[1]))
		}
	}
	return nil
}

func setPlanField(p *sdk.Plan, name, value string) bool {
	switch name {
	case "workers":
		return setNumber(&p.Workers, value)
	case "interval":
		return setNumber(&p.Interval, value)
	case "cron":
		p.Cron = value
		return true
	case "drain":
		return setFlag(&p.Drain, value)
	case "pause":
		return setNumber(&p.Pause, value)
	case "batch":
		return setNumber(&p.Batch, value)
	case "batch_wait":
		return setNumber(&p.BatchWait, value)
	}
	return setDecisionField(&p.First, name, value)
}

func setDecisionField(d *sdk.Decision, name, value string) bool {
	switch name {
	case "action":
		d.Action = sdk.Action(value)
	case "target":
		d.Target = value
	case "reason":
		d.Reason = value
	case "delay":
		return setNumber(&d.Delay, value)
	case "deferred":
		return setFlag(&d.Deferred, value)
	case "accept":
		d.Accepted = append(d.Accepted, 0)
		return setNumber(&d.Accepted[len(d.Accepted)-1], value)
	case "on_reply":
		d.ReplySequence = value
	case "on_fault":
		d.FaultSequence = value
	case "exhausted":
		return setFlag(&d.Exhausted, value)
	default:
		return false
	}
	return true
}

func setNumber[T int | time.Duration](field *T, value string) bool {
	n, err := strconv.ParseInt(value, 10, 64)
	*field = T(n)
	return err == nil
}

func setFlag(field *bool, value string) bool {
	*field = value == "true"
	return *field || value == "false"
}
