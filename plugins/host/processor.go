package host

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

// processor stands for a processor in a plugin, through all its restarts.
type processor struct {
	*kept[*processorLink]
	plan      sdk.Plan
	onFailure string
	isolation *isolation
}

type processorLink struct {
	*link
	plan      sdk.Plan
	onFailure string
}

func (s *supervisor) newProcessor(ctx context.Context, given sdk.Params) (sdk.Processor, error) {
	params := wireParams(given)
	k, first, err := keep(ctx, s, s.logger, func(l *link) (*processorLink, error) { return openProcessorLink(l, params) })
	if err != nil {
		return nil, err
	}
	return &processor{kept: k, plan: first.plan, onFailure: first.onFailure, isolation: &isolation{supervisor: s, params: params, turn: make(chan struct{}, 1)}}, nil
}

func openProcessorLink(l *link, params map[string][]byte) (*processorLink, error) {
	stream, err := l.process.rpc.Processor(l.life, &protocol.ProcessorRequest{Handle: l.handle, Params: params})
	if err != nil {
		return nil, away(l.plugin, lost(err))
	}
	resp, err := stream.Recv()
	if err != nil {
		return nil, cut(l.plugin, lost(err))
	}
	if resp.Error != nil {
		return nil, errorOf(resp.Error)
	}
	go func() {
		_, err := stream.Recv()
		l.end(lost(err))
	}()
	return &processorLink{link: l, plan: planOf(resp.Plan), onFailure: string(resp.OnFailure)}, nil
}

func (l *processorLink) close() error {
	l.end(errClosed)
	return nil
}

func (p *processor) Plan() sdk.Plan { return p.plan }

// OnFailure is empty if the plugin's processor is no [sdk.Explainer].
func (p *processor) OnFailure() string { return p.onFailure }

// Close lets the plugin forget the processor.
func (p *processor) Close() error { return p.close() }

func (p *processor) Decide(ctx context.Context, d sdk.Delivery) (sdk.Decision, error) {
	began := time.Now()
	decision, err := p.decideSafely(ctx, d)
	p.supervisor.usage.count(ctx, began, err != nil)
	return decision, err
}

// decideSafely keeps a message that may have killed the plugin away from the others.
func (p *processor) decideSafely(ctx context.Context, d sdk.Delivery) (sdk.Decision, error) {
	l, err := p.get(ctx, 0)
	if err != nil {
		return sdk.Decision{}, err
	}
	id := d.Message.ID()
	if p.supervisor.suspects.has(id) {
		return p.isolation.decide(ctx, d)
	}
	decision, wasCut, err := l.decide(ctx, d)
	if wasCut {
		p.supervisor.suspects.add(id)
	}
	return decision, err
}

// decide reports a call as cut if the process was lost while it may have had the message.
func (l *processorLink) decide(ctx context.Context, d sdk.Delivery) (decision sdk.Decision, wasCut bool, err error) {
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.life, cancel)()
	stream, err := l.process.rpc.Decide(bounded)
	if err != nil {
		return sdk.Decision{}, false, l.fail(ctx, err)
	}
	for req := (&protocol.DecideRequest{Delivery: wireDelivery(l.handle, d)}); ; {
		// Recv has the cause of a failed send.
		_ = stream.Send(req)
		resp, err := stream.Recv()
		switch {
		case err != nil:
			err = l.fail(ctx, err)
			return sdk.Decision{}, errors.Is(err, sdk.ErrUnavailable), err
		case resp.GetQuestion() != nil:
			req = answer(resp.GetQuestion(), d.Message)
		case resp.GetError() != nil:
			return sdk.Decision{}, false, cmp.Or(ended(ctx), errorOf(resp.GetError()))
		default:
			return decisionOf(resp.GetDecision()), false, nil
		}
	}
}

func wireDelivery(handle uint64, d sdk.Delivery) *protocol.Delivery {
	m := d.Message
	r := sdk.Record{ID: m.ID(), Method: m.Method(), To: m.To()}
	for _, name := range m.HeaderNames() {
		r.Headers = append(r.Headers, sdk.Header{Name: name, Value: m.Header(name)})
	}
	record, _ := r.MarshalBinary()
	return &protocol.Delivery{
		Processor:     handle,
		Record:        record,
		Failures:      int64(d.Failures),
		FailedSends:   int64(d.FailedSends),
		FailedInjects: int64(d.FailedInjects),
		FailedMoves:   int64(d.FailedMoves),
		Last:          wireOutcome(d.Last),
	}
}

func wireOutcome(o sdk.Outcome) *protocol.Delivery_Outcome {
	wire := &protocol.Delivery_Outcome{
		Action:     []byte(o.Action),
		Code:       []byte(o.Code),
		Status:     int64(o.Status),
		Error:      []byte(o.Error),
		RetryAfter: int64(o.RetryAfter),
		Reply:      o.Reply,
	}
	for name, values := range o.Header {
		for _, value := range values {
			wire.Headers = append(wire.Headers, &protocol.Record_Header{Name: []byte(name), Value: []byte(value)})
		}
	}
	return wire
}

func answer(q *protocol.Question, m sdk.View) *protocol.DecideRequest {
	var value []byte
	var text string
	var err error
	switch about := q.About.(type) {
	case *protocol.Question_Body:
		value, err = m.Body()
	case *protocol.Question_Property:
		text = m.Property(string(about.Property))
	case *protocol.Question_Axis2Property:
		text = m.Axis2Property(string(about.Axis2Property))
	case *protocol.Question_Text:
		text, err = m.Text()
	case *protocol.Question_Xpath:
		text, err = m.XPath(string(about.Xpath), q.Namespaces)
	case *protocol.Question_JsonPath:
		text, err = m.JSONPath(string(about.JsonPath))
	default:
		err = errors.New("this release of esb cannot answer that; upgrade it")
	}
	if err != nil {
		return &protocol.DecideRequest{Error: &protocol.Error{Text: []byte(err.Error())}}
	}
	if value == nil {
		value = []byte(text)
	}
	return &protocol.DecideRequest{Answer: value}
}
