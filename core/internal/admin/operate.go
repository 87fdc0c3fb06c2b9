package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/sdk"
)

const (
	// maxRequest has room for a corrected body or an archive.
	maxRequest = 64 << 20
	// uploadTimeout is how long a request's body may take to arrive.
	uploadTimeout = 5 * time.Minute
	progressEvery = 200 * time.Millisecond
)

// direct is an answer that writes itself.
type direct func(http.ResponseWriter)

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the request is larger than %s", units.Size(maxRequest))
	} else if err != nil {
		return nil, refuse(http.StatusBadRequest, "the request did not arrive whole: %v", err)
	}
	return body, nil
}

func (a *api) operate(verb Verb) route {
	return func(r *http.Request) (any, error) {
		s, err := a.store(r)
		if err != nil {
			return nil, err
		}
		order, err := readOrder(r, verb, s.Name)
		if err != nil {
			return nil, err
		}
		order.Followed = strings.Contains(r.Header.Get("Accept"), adminapi.Stream)
		return direct(func(w http.ResponseWriter) {
			// The request has arrived, and the work may take any time.
			_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
			stream := &progressStream{w: w, wanted: order.Followed}
			progress, err := a.Operate(r.Context(), order, func(p adminapi.Progress) {
				p.Reasons = nil
				if stream.isDue() {
					stream.write(s.maskProgress(p))
				}
			})
			progress.Finished = true
			if err != nil {
				progress.Error = err.Error()
			}
			progress = s.maskProgress(progress)
			// The filter is left out, since somebody may search for a secret.
			a.Logger.Info("admin request", "action", verb, "store", s.Name, "to", order.To, "ids", order.IDs, "corrected", order.Correction != nil,
				"done", progress.Done, "skipped", progress.Skipped, "error", progress.Error, "from", r.RemoteAddr,
				"filtered", order.Match != nil, "dryRun", order.DryRun, "set", progress.Set, "total", progress.Total)
			switch {
			case stream.began || stream.wanted && err == nil:
				stream.write(progress)
			case err == nil:
				answer(w, http.StatusOK, progress)
			case progress.Done > 0:
				fail(w, refuse(statusOf(err), "after %d messages: %s", progress.Done, progress.Error))
			default:
				fail(w, refuse(statusOf(err), "%s", progress.Error))
			}
		}), nil
	}
}

// showSet also answers for a store that is no longer listed, as one that is not configured goes with its last message.
func (a *api) showSet(r *http.Request) (any, error) {
	progress, err := a.SetProgress(r.PathValue("name"), r.PathValue("set"))
	if err != nil {
		return nil, refuse(statusOf(err), "%v", err)
	}
	s, _ := a.store(r)
	return s.maskProgress(progress), nil
}

func (s Store) maskProgress(p adminapi.Progress) adminapi.Progress {
	for i, reason := range p.Reasons {
		p.Reasons[i] = credential.Mask(reason)
	}
	p.Error = s.maskSecrets(p.Error)
	p.Partial = s.maskSecrets(p.Partial)
	return p
}

func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	switch {
	case errors.Is(err, ErrCannotCount):
		return http.StatusNotImplemented
	case errors.Is(err, ErrNoStore), errors.Is(err, ErrNoSet), errors.Is(err, sdk.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, ErrConflict), errors.Is(err, store.ErrKept):
		return http.StatusConflict
	case errors.Is(err, sdk.ErrUnavailable), errors.Is(err, sdk.ErrFull), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

type progressStream struct {
	w             http.ResponseWriter
	wanted, began bool
	last          time.Time
}

func (s *progressStream) isDue() bool { return s.wanted && time.Since(s.last) >= progressEvery }

// write ignores a failure, which means that the caller has gone, and so ends the work anyway.
func (s *progressStream) write(p adminapi.Progress) {
	s.w.Header().Set("Content-Type", adminapi.Stream)
	s.began, s.last = true, time.Now()
	control := http.NewResponseController(s.w)
	// A caller that stops reading must not keep the store's processors off for ever.
	_ = control.SetWriteDeadline(s.last.Add(time.Minute))
	_ = json.NewEncoder(s.w).Encode(p)
	_ = control.Flush()
	_ = control.SetWriteDeadline(time.Time{})
}
