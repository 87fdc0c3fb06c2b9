package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"time"
)

// Ports are reused between runs, so no connection is kept.
var adminClient = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// Command prepares an esb command against a running server, for a caller that needs its input or its process.
func (in Install) Command(ctx context.Context, e *ESB, args ...string) *exec.Cmd {
	cmd := in.command(ctx, append([]string{"--admin", e.Admin}, args...))
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

// API calls a route under /api/v1 and returns the body of a 2xx answer.
func (e *ESB) API(method, route string) ([]byte, error) {
	req, err := http.NewRequest(method, "http://"+e.Admin+"/api/v1"+route, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+Token)
	resp, err := adminClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s %s: %s: %s", method, route, resp.Status, body)
	}
	return body, err
}

func get[T any](e *ESB, route string) (T, error) {
	var value T
	body, err := e.API(http.MethodGet, route)
	if err == nil {
		err = json.Unmarshal(body, &value)
	}
	return value, err
}

// Depth returns how many messages a store holds.
func (e *ESB) Depth(store string) (int, error) {
	s, err := get[struct{ Depth *int }](e, "/stores/"+url.PathEscape(store))
	if err != nil {
		return 0, err
	}
	if s.Depth == nil {
		return 0, fmt.Errorf("store %s reports no depth", store)
	}
	return *s.Depth, nil
}

// Store is a message store's status.
type Store struct {
	Name string
	// Depth is nil, and Error says why, if the store cannot be reached.
	Depth *int
	Error string
	// Unconfigured is set for a store that the configuration no longer has.
	Unconfigured bool
}

// Stores lists them all.
func (e *ESB) Stores() ([]Store, error) { return get[[]Store](e, "/stores") }

// Stored is a message in a store.
type Stored struct {
	ID, To     string
	BodySize   int
	Properties []struct{ Name, Value string }
	Attempts   []struct {
		At     time.Time
		Status int
	}
	NextAttempt time.Time
	// Failure is nil unless the message was parked.
	Failure *struct {
		Store, Processor, Error, Code string
		Attempts, Status              int
	}
	Body string `json:"-"`
}

// Property returns the value of a property of any scope, or "".
func (m Stored) Property(name string) string {
	for _, p := range m.Properties {
		if p.Name == name {
			return p.Value
		}
	}
	return ""
}

// Messages returns all that a store holds, oldest first.
func (e *ESB) Messages(store string) ([]Stored, error) {
	all, err := e.List(store)
	for i, m := range all {
		body, err := e.API(http.MethodGet, "/stores/"+url.PathEscape(store)+"/messages/"+url.PathEscape(m.ID)+"/body")
		if err != nil {
			return nil, err
		}
		all[i].Body = string(body)
	}
	return all, err
}

// List is Messages without the bodies.
func (e *ESB) List(store string) ([]Stored, error) {
	route := "/stores/" + url.PathEscape(store) + "/messages?limit=1000"
	var all []Stored
	for query := ""; ; {
		page, err := get[struct {
			Messages []Stored
			Next     string
		}](e, route+query)
		if err != nil {
			return nil, err
		}
		all = append(all, page.Messages...)
		if page.Next == "" {
			return all, nil
		}
		query = "&after=" + url.QueryEscape(page.Next)
	}
}

// Processor is a message processor's status.
type Processor struct {
	Name, State, Reason string
	Retrying, Deferred  int
	NextAttempt         time.Time
	// Waiting is zero if it waits for nothing.
	Waiting struct {
		Cause string
		Until time.Time
	}
}

// Processor returns the status of one.
func (e *ESB) Processor(name string) (Processor, error) {
	return get[Processor](e, "/processors/"+url.PathEscape(name))
}

// Control tells a processor to "activate", "pause" or "deactivate".
func (e *ESB) Control(name, verb string) error {
	_, err := e.API(http.MethodPost, "/processors/"+url.PathEscape(name)+"/"+verb)
	return err
}
