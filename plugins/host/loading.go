package host

import (
	"context"
	"errors"
	"fmt"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

// ForLoad returns the plugin for one load of a configuration. Its checks and NewProcessor, which take
// no context, fail once ctx ends. After one of them has timed out the others fail at once, so a plugin
// that hangs costs the load one time-out, and not one for each artifact.
func (p *Plugin) ForLoad(ctx context.Context) sdk.Plugin {
	plugin := p.Plugin
	if p.supervisor != nil {
		ctx, giveUp := context.WithCancelCause(ctx)
		loadCalls{supervisor: p.supervisor, ctx: ctx, giveUp: giveUp}.bind(&plugin, p.Check != nil)
	}
	return plugin
}

// loadCalls makes the calls that loading a configuration needs of a program.
type loadCalls struct {
	supervisor *supervisor
	ctx        context.Context
	// giveUp is told of a time-out.
	giveUp func(error)
}

func (c loadCalls) bind(p *sdk.Plugin, checks bool) {
	if checks {
		p.Check = c.checker(false, false)
	}
	if p.Inbound != nil {
		p.CheckInbound = c.checker(true, false)
	}
	if p.Outbound != nil {
		p.CheckOutbound = c.checker(false, true)
	}
	if p.Kind == sdk.KindProcessor {
		p.NewProcessor = c.newProcessor
	}
}

// inTime makes a call within the supervisor's time-out. Failure words what it has then not done.
func (c loadCalls) inTime(failure string, call func(context.Context) error) error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	s := c.supervisor
	ctx, cancel := context.WithTimeout(c.ctx, s.answerTimeout)
	defer cancel()
	err := call(ctx)
	if err != nil && errors.Is(ended(ctx), context.DeadlineExceeded) {
		err = away(s.Name, fmt.Errorf("it %s within %v", failure, s.answerTimeout))
		c.giveUp(err)
	}
	return err
}

func (c loadCalls) newProcessor(params sdk.Params) (sdk.Processor, error) {
	var processor sdk.Processor
	err := c.inTime("made no processor", func(ctx context.Context) (err error) {
		processor, err = c.supervisor.newProcessor(ctx, params)
		return err
	})
	return processor, err
}

func (c loadCalls) checker(inbound, outbound bool) func(sdk.Params) []sdk.Finding {
	return func(params sdk.Params) []sdk.Finding {
		req := &protocol.CheckRequest{Params: wireParams(params), Inbound: inbound, Outbound: outbound}
		var findings []sdk.Finding
		err := c.inTime("finished no check", func(ctx context.Context) (err error) {
			findings, err = c.supervisor.check(ctx, req)
			return err
		})
		if err != nil {
			return []sdk.Finding{{Code: sdk.Invalid, Message: "the parameters could not be checked: " + err.Error()}}
		}
		return findings
	}
}

func (s *supervisor) check(ctx context.Context, req *protocol.CheckRequest) ([]sdk.Finding, error) {
	p, err := s.need(ctx)
	if err != nil {
		return nil, err
	}
	resp, err := p.rpc.Check(ctx, req)
	if err != nil {
		return nil, cut(s.Name, lost(err))
	}
	var findings []sdk.Finding
	for _, f := range resp.Findings {
		findings = append(findings, sdk.Finding{Param: string(f.Param), Code: sdk.Code(f.Code), Message: string(f.Message)})
	}
	return findings, errorOf(resp.Error)
}
