// Command guest is a mediator that behaves or misbehaves as the header Do asks.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/sdk"
)

func main() {
	sdk.Serve(sdk.Plugin{
		Description: sdk.Description{
			Name: "guest", Kind: sdk.KindMediator, Version: "1.2", Summary: "a \"test\"\\\n\u00e9",
			Classes: []string{"a.B", "c.D"},
			Params: []sdk.Param{
				{Name: "stamp", Aliases: []string{"s"}, Type: sdk.String, Default: "d", Help: "h", Required: true, Secret: true, Ignored: true},
				{Name: "bad"},
			},
		},
		Check: func(p sdk.Params) []sdk.Finding {
			if p["bad"] == "panic" {
				panic("in Check")
			}
			return []sdk.Finding{{Param: "bad", Code: sdk.Risk, Message: p["bad"]}}
		},
		NewMediator: func(p sdk.Params) (sdk.Mediator, error) {
			if p["bad"] != "" {
				return nil, errors.New(p["bad"])
			}
			if stamp := p["stamp"]; stamp != "" {
				return sdk.MediatorFunc(func(_ context.Context, m sdk.Message) error {
					m.SetHeader("Stamp", stamp)
					return nil
				}), nil
			}
			return sdk.MediatorFunc(mediate), nil
		},
	})
}

var (
	calls int
	hoard [][]byte
	kept  sdk.Message
)

func recurse(n int) int { return recurse(n+1) + 1 }

func descend(n int) int {
	if n == 0 {
		return 0
	}
	return descend(n-1) + 1
}

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

func mediate(_ context.Context, m sdk.Message) error {
	calls++
	switch m.Header("Do") {
	case "count":
		m.SetHeader("Calls", strconv.Itoa(calls))
	case "read":
		body, err1 := m.Body()
		text, err2 := m.Text()
		found, err3 := m.XPath("//p:a", map[string]string{"p": "urn:p"})
		m.SetBody(fmt.Appendln(nil, m.ID(), m.Method(), m.To(), m.HeaderNames(), m.Property("p"), m.Axis2Property("a"), string(body), text, found), "text/plain")
		return errors.Join(err1, err2, err3)
	case "change":
		m.SetHeader("h", "1")
		m.RemoveHeader("i")
		m.SetProperty("p", "\x00\xff")
		m.RemoveProperty("q")
		m.SetAxis2Property("a", "3")
		m.SetBody(nil, "")
		m.Stop()
		m.Respond(202)
	case "json":
		value, err := m.JSONPath("$.a")
		if err != nil {
			return fmt.Errorf("find a: %w", err)
		}
		m.SetHeader("A", value)
	case "world":
		start := time.Now()
		time.Sleep(20 * time.Millisecond)
		_, err := os.ReadDir("/")
		random := make([]byte, 16)
		rand.Read(random)
		m.SetBody(fmt.Appendf(nil, "%d %d %x %d %t", start.Unix(), time.Since(start), random, len(os.Environ()), err != nil), "")
	case "log":
		slog.Debug("hidden")
		slog.With("a", 1).WithGroup("g").Warn("hello", "b", time.Second)
		fmt.Fprint(os.Stderr, "printed")
	case "flood":
		line := strings.Repeat("x", 20_000)
		for range 500 {
			slog.Info(line)
			fmt.Println(line)
		}
		panic("after the flood")
	case "error":
		return errors.New("no, thank you")
	case "loop":
		m.SetHeader("Started", "")
		for {
		}
	case "nap":
		m.SetHeader("Started", "")
		time.Sleep(100 * time.Millisecond)
	case "sleep":
		time.Sleep(time.Hour)
	case "block":
		select {}
	case "panic":
		panic("boom")
	case "exit":
		os.Exit(0)
	case "recurse":
		recurse(0)
	case "deep":
		m.SetHeader("Depth", strconv.Itoa(descend(20_000)))
	case "fibonacci":
		calls += fibonacci(90)
	case "hoard":
		for {
			hoard = append(hoard, make([]byte, 8<<20))
		}
	case "changes":
		for {
			m.SetHeader("a", "b")
		}
	case "properties":
		for value := string(make([]byte, 4<<20)); ; {
			m.SetProperty("a", value)
		}
	case "keep":
		kept = m
	case "reuse":
		kept.SetHeader("a", "b")
	}
	return nil
}
