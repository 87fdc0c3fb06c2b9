package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/charset"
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

func readOrder(r *http.Request, verb Verb, name string) (Order, error) {
	body, err := readBody(r)
	if err != nil {
		return Order{}, err
	}
	var s adminapi.Selection
	decoder := json.NewDecoder(charset.NewReader(bytes.NewReader(body)))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&s)
	o := Order{Verb: verb, Store: name, To: s.To}
	if len(s.IDs) > 0 {
		o.IDs = slices.Compact(slices.Sorted(slices.Values(s.IDs)))
	}
	bad := func(format string, args ...any) (Order, error) {
		return o, refuse(http.StatusBadRequest, format, args...)
	}
	switch {
	case err != nil:
		return bad(`write {"ids": [...]} or {"all": true}: %v`, err)
	case decoder.More():
		return bad("the request holds more than one JSON value")
	case s.All == (o.IDs != nil):
		return bad(`give either "ids" or "all": true`)
	case len(o.IDs) > adminapi.MaxIDs:
		return bad("name at most %d messages at once", adminapi.MaxIDs)
	case (verb == Move) != (s.To != ""):
		return bad(`"to" names the store of a move, and only of a move`)
	case s.To == name:
		return bad("the messages are in %q already", name)
	}
	o.Correction, err = readCorrection(s.Correction, o)
	return o, err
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
		return direct(func(w http.ResponseWriter) {
			// The request has arrived, and the work may take any time.
			_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
			stream := &progressStream{w: w, wanted: strings.Contains(r.Header.Get("Accept"), adminapi.Stream)}
			progress, err := a.Operate(r.Context(), order, stream.tell)
			for i, reason := range progress.Reasons {
				progress.Reasons[i] = credential.Mask(reason)
			}
			if progress.Finished = true; err != nil {
				progress.Error = s.maskSecrets(err.Error())
			}
			a.Logger.Info("admin request", "action", verb, "store", s.Name, "to", order.To, "ids", order.IDs, "corrected", order.Correction != nil,
				"done", progress.Done, "skipped", progress.Skipped, "error", progress.Error, "from", r.RemoteAddr)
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

func statusOf(err error) int {
	switch {
	case errors.Is(err, ErrNoStore), errors.Is(err, sdk.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, ErrConflict), errors.Is(err, store.ErrKept):
		return http.StatusConflict
	case errors.Is(err, sdk.ErrUnavailable), errors.Is(err, sdk.ErrFull):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

type progressStream struct {
	w             http.ResponseWriter
	wanted, began bool
	last          time.Time
}

func (s *progressStream) tell(p adminapi.Progress) {
	if p.Reasons = nil; s.wanted && time.Since(s.last) >= progressEvery {
		s.write(p)
	}
}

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
