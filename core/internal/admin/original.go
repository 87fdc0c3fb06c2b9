package admin

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/original"
	"github.com/esb/esb/core/internal/search"
	"github.com/esb/esb/sdk"
)

// keepOriginal returns the corrected record, marked with its original, once that is durable. A message
// that was corrected before keeps the original that it has.
func (j *job) keepOriginal(was, corrected *sdk.Record) (*sdk.Record, error) {
	name := message.OriginalName(was)
	if name == "" {
		name = message.NewOriginalName(was.ID)
		err := j.Stores.KeepOriginal(name, original.Original{Message: messageJSON(was), Body: was.Body})
		if err != nil {
			return nil, fmt.Errorf("the original cannot be kept, so nothing was changed: %w", err)
		}
	}
	return message.WithCorrection(corrected, time.Now(), name), nil
}

// forgetUnusedOriginal is for a correction that a store has refused. After any other error the store
// may have it all the same.
func (j *job) forgetUnusedOriginal(s step, err error) {
	_, tooLarge := errors.AsType[*sdk.TooLargeError](err)
	isFirst := message.OriginalName(s.lease.Record) == ""
	if isFirst && (tooLarge || errors.Is(err, sdk.ErrFull)) {
		j.Stores.ForgetOriginal(s.record)
	}
}

func (a *api) showOriginal(r *http.Request) (any, error) {
	o, err := a.original(r)
	return o.Message, err
}

func (a *api) showOriginalBody(r *http.Request) (any, error) {
	o, err := a.original(r)
	record := &sdk.Record{Body: o.Body}
	for _, h := range o.Message.Headers {
		record.Headers = append(record.Headers, sdk.Header{Name: h.Name, Value: h.Value})
	}
	return rawBody(search.ShownBody(record)), err
}

func (a *api) original(r *http.Request) (original.Original, error) {
	record, err := a.record(r)
	if err != nil {
		return original.Original{}, err
	}
	name := message.OriginalName(record)
	if name == "" {
		return original.Original{}, refuse(http.StatusNotFound, "message %q has not been corrected, so it has no original", record.ID)
	}
	o, err := a.Originals.Read(name)
	if errors.Is(err, original.ErrNone) {
		return o, refuse(http.StatusNotFound, "this node has no original of message %q; only the node that first corrected a message keeps that", record.ID)
	}
	if err != nil {
		return o, fmt.Errorf("the original of message %q cannot be read: %w", record.ID, err)
	}
	return o, nil
}
