package handler

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// plugin is a handler whose class is a mediator plugin. Going on lets the caller in, stopping refuses
// it, and a failure does neither: that is esb's error, so the caller may try again.
type plugin struct{ mediator sdk.Mediator }

// Check first calls the plugin without the body, and again with it only if the plugin has asked. To
// read the body during a call would let a slow stranger hold one of the few Wasm instances.
func (h plugin) Check(r *Request) *Refusal {
	first := newPluginCall(r)
	refusal := h.call(r, first)
	if !first.askedForBody {
		return refusal
	}
	body, err := r.ReadBody()
	if err != nil {
		return &Refusal{Status: http.StatusBadRequest, Reason: err.Error()}
	}
	second := newPluginCall(r)
	second.giveBody(body)
	return h.call(r, second)
}

func (h plugin) call(r *Request, c *pluginCall) *Refusal {
	defer c.memory.Release()
	err := h.mediator.Mediate(r.Context(), c)
	// A plugin may take a body that could not be parsed for want of memory to be an empty one.
	err = cmp.Or(c.memory.Refusal(), err, c.invalid)
	switch {
	case c.askedForBody:
		return nil
	case errors.Is(err, budget.ErrBusy):
		return &Refusal{Status: http.StatusServiceUnavailable, Reason: err.Error()}
	case err != nil:
		return &Refusal{Status: http.StatusInternalServerError, Reason: err.Error()}
	case c.stops:
		return c.refusal()
	}
	c.keepChanges(r)
	return nil
}

func (c *pluginCall) refusal() *Refusal {
	refusal := &Refusal{Status: http.StatusForbidden, Reason: "the plugin stopped the request"}
	if c.status == http.StatusUnauthorized || c.status == http.StatusTooManyRequests {
		refusal.Status = c.status
	}
	// The caller's own headers of these names are not sent back.
	if c.draft.WasSet("Www-Authenticate") {
		refusal.Challenge = c.Header("WWW-Authenticate")
	}
	if c.draft.WasSet("Retry-After") {
		seconds, _ := strconv.ParseUint(c.Header("Retry-After"), 10, 31) // What is no number is left out.
		refusal.RetryAfter = time.Duration(seconds) * time.Second
	}
	return refusal
}

func (c *pluginCall) keepChanges(r *Request) {
	r.Caller = c.draft.Text(message.Default, message.Caller)
	c.draft.RemoveProperty(message.Default, message.Caller)
	c.draft.ChargeTo(r.Memory)
	r.Header = c.draft.Header
	*r.Message = *c.draft
}
