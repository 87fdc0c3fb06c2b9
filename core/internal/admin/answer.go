package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/near"
)

// rawBody is sent as it is, and never under the type that its sender claimed.
type rawBody []byte

// refusal is an error with its HTTP status. Any other error is a 500.
type refusal struct {
	status   int
	message  string
	findings []adminapi.Finding
}

func (r *refusal) Error() string { return r.message }

func refuse(status int, format string, args ...any) error {
	return Refuse(status, nil, format, args...)
}

// Refuse returns an error that the API answers with a status, and any findings.
func Refuse(status int, findings []adminapi.Finding, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...), findings}
}

func fail(w http.ResponseWriter, err error) {
	status, body := http.StatusInternalServerError, adminapi.Error{Message: credential.Mask(err.Error())}
	if r, ok := errors.AsType[*refusal](err); ok {
		status, body.Findings = r.status, r.findings
	}
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	answer(w, status, body)
}

// answer ignores a failed write, which means that the caller has gone.
func answer(w http.ResponseWriter, status int, value any) {
	h := w.Header()
	h.Set("Content-Security-Policy", "default-src 'none'; sandbox")
	if body, ok := value.(rawBody); ok {
		h.Set("Content-Type", "application/octet-stream")
		h.Set("Content-Disposition", "attachment")
		h.Set("Content-Length", strconv.Itoa(len(body)))
		w.WriteHeader(status)
		_, _ = w.Write(body)
		return
	}
	h.Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
}

// named picks the item that a request's path names.
func named[T any](r *http.Request, kind string, items []T, nameOf func(T) string) (T, error) {
	name := r.PathValue("name")
	var names []string
	for _, item := range items {
		if nameOf(item) == name {
			return item, nil
		}
		names = append(names, nameOf(item))
	}
	var none T
	return none, refuse(http.StatusNotFound, "no %s %q%s", kind, name, near.Hint(name, names))
}
