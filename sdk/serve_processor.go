//go:build !wasip1

package sdk

import (
	"errors"
	"fmt"
	"sync"

	"github.com/esb/esb/plugins/protocol"
)

func (s *server) Processor(req *protocol.ProcessorRequest, stream protocol.Plugin_ProcessorServer) error {
	processor, err := guarded("NewProcessor", func() (Processor, error) { return s.plugin.NewProcessor(paramsOf(req.Params)) })
	if err == nil && processor == nil {
		err = errors.New("NewProcessor returned neither a processor nor an error")
	}
	var plan Plan
	if err == nil {
		plan, err = guarded("Plan", func() (Plan, error) { return processor.Plan(), nil })
	}
	var onFailure string
	if explainer, explains := processor.(Explainer); explains && err == nil {
		onFailure, err = guarded("OnFailure", func() (string, error) { return explainer.OnFailure(), nil })
	}
	if err != nil {
		return stream.Send(&protocol.ProcessorResponse{Error: wireError(err)})
	}
	s.processors.Store(req.Handle, processor)
	defer s.processors.Delete(req.Handle)
	if err := stream.Send(&protocol.ProcessorResponse{Plan: wirePlan(plan), OnFailure: []byte(onFailure)}); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (s *server) Decide(stream protocol.Plugin_DecideServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	decision, err := s.decide(stream, first.GetDelivery())
	if err != nil {
		return stream.Send(&protocol.DecideResponse{Step: &protocol.DecideResponse_Error{Error: wireError(err)}})
	}
	return stream.Send(&protocol.DecideResponse{Step: &protocol.DecideResponse_Decision{Decision: wireDecision(decision)}})
}

func (s *server) decide(stream protocol.Plugin_DecideServer, d *protocol.Delivery) (Decision, error) {
	processor, ok := s.processors.Load(d.GetProcessor())
	if !ok {
		return Decision{}, fmt.Errorf("the processor is closed: %w", ErrUnavailable)
	}
	var record Record
	if err := record.UnmarshalBinary(d.GetRecord()); err != nil {
		return Decision{}, err
	}
	view := &hostView{record: record, stream: stream}
	view.body = sync.OnceValues(func() ([]byte, error) {
		return view.ask(&protocol.Question{About: &protocol.Question_Body{Body: true}})
	})
	defer view.expire()
	return guarded("Decide", func() (Decision, error) {
		return processor.(Processor).Decide(stream.Context(), Delivery{
			Message:       view,
			Failures:      int(d.GetFailures()),
			FailedSends:   int(d.GetFailedSends()),
			FailedInjects: int(d.GetFailedInjects()),
			FailedMoves:   int(d.GetFailedMoves()),
			Last:          outcomeOf(d.GetLast()),
		})
	})
}

// hostView asks esb for the parts of a message that did not come with the delivery.
type hostView struct {
	record Record
	body   func() ([]byte, error)

	mu     sync.Mutex
	stream protocol.Plugin_DecideServer // nil once Decide has returned
}

func (v *hostView) ID() string     { return v.record.ID }
func (v *hostView) Method() string { return v.record.Method }
func (v *hostView) To() string     { return v.record.To }

// The delivery has each header once.
func (v *hostView) Header(name string) string { return firstHeader(&v.record, name) }

func (v *hostView) HeaderNames() (names []string) {
	for _, h := range v.record.Headers {
		names = append(names, h.Name)
	}
	return names
}

func (v *hostView) Body() ([]byte, error) { return v.body() }

// Property can drop an error: only a broken stream gives one, and no decision crosses that.
func (v *hostView) Property(name string) string {
	value, _ := v.ask(&protocol.Question{About: &protocol.Question_Property{Property: []byte(name)}})
	return string(value)
}

func (v *hostView) Axis2Property(name string) string {
	value, _ := v.ask(&protocol.Question{About: &protocol.Question_Axis2Property{Axis2Property: []byte(name)}})
	return string(value)
}

func (v *hostView) Text() (string, error) {
	value, err := v.ask(&protocol.Question{About: &protocol.Question_Text{Text: true}})
	return string(value), err
}

func (v *hostView) XPath(expression string, namespaces map[string]string) (string, error) {
	value, err := v.ask(&protocol.Question{About: &protocol.Question_Xpath{Xpath: []byte(expression)}, Namespaces: namespaces})
	return string(value), err
}

func (v *hostView) JSONPath(path string) (string, error) {
	value, err := v.ask(&protocol.Question{About: &protocol.Question_JsonPath{JsonPath: []byte(path)}})
	return string(value), err
}

func (v *hostView) ask(q *protocol.Question) ([]byte, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.stream == nil {
		return nil, errors.New("the message was used after Decide returned")
	}
	if err := v.stream.Send(&protocol.DecideResponse{Step: &protocol.DecideResponse_Question{Question: q}}); err != nil {
		return nil, err
	}
	reply, err := v.stream.Recv()
	if err != nil {
		return nil, err
	}
	if reply.Error != nil {
		return nil, errors.New(string(reply.Error.Text))
	}
	return reply.Answer, nil
}

func (v *hostView) expire() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.stream = nil
}
