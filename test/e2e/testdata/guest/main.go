// Command guest is a mediator or a processor that misbehaves on request. The linker sets what it is.
package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/esb/esb/sdk"
)

var kind, version string

var hoard [][]byte

func main() {
	sdk.Serve(sdk.Plugin{
		Description: sdk.Description{
			Name: "guest", Kind: sdk.Kind(kind), Version: version, Classes: []string{"com.example.Guest"},
			Params: []sdk.Param{{Name: "times", Type: sdk.Int}},
		},
		NewMediator:  func(sdk.Params) (sdk.Mediator, error) { return sdk.MediatorFunc(mediate), nil },
		NewProcessor: func(sdk.Params) (sdk.Processor, error) { return processor{}, nil },
	})
}

func mediate(_ context.Context, m sdk.Message) error {
	m.SetHeader("X-Version", version)
	do := m.Header("X-Do")
	if do == "copy" {
		body, err := m.Body()
		m.SetBody(body, "")
		return err
	}
	if do == "check" {
		return checkCaller(m)
	}
	if do != "" {
		m.SetBody([]byte("half done"), "")
	}
	switch do {
	case "loop":
		for {
		}
	case "panic":
		panic("out of tea")
	case "hoard":
		for {
			hoard = append(hoard, make([]byte, 1<<20))
		}
	case "recurse":
		recurse()
	case "nap":
		time.Sleep(300 * time.Millisecond)
	case "fail":
		return errors.New("no tea")
	}
	return nil
}

// checkCaller is a handler that wants a word in a header, and takes the caller's name from the body.
func checkCaller(m sdk.Message) error {
	if m.Header("X-Word") != "open-sesame" {
		m.Respond(401)
		return nil
	}
	m.RemoveHeader("X-Word")
	name, err := m.JSONPath("$.from")
	m.SetProperty("ESB_CALLER", name)
	return err
}

func recurse() int { return recurse() + 1 }

type processor struct{}

func (processor) Plan() sdk.Plan { return sdk.Plan{} }

func (processor) Decide(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
	switch d.Message.Header("X-Do") {
	case "send":
		return sdk.Send("shop"), nil
	case "exit":
		os.Exit(7)
	}
	panic("cannot decide")
}
