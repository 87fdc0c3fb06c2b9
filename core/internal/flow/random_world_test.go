package flow_test

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
)

// world is stores and backends that fail at random, and remember all that they were offered.
type world struct {
	seed uint64
	// failures is how many offers in a hundred fail.
	failures uint32

	mu     sync.Mutex
	offers []offer
}

// offer is a message that a step has tried to store or send.
type offer struct {
	step            int
	path, began     string
	id, body        string
	toStore, oneWay bool
	taken           bool
	// status is that of a backend's answer, or 0 if none answered.
	status int
}

var markPattern = regexp.MustCompile(`"m\w+"`)

// holds reports whether a body has all the values of another. Every value in these flows is a mark such as "m7".
func holds(body, other string) bool {
	marks := markPattern.FindAllString(other, -1)
	return !slices.ContainsFunc(marks, func(mark string) bool { return !strings.Contains(body, mark) })
}

// holdsABeginning reports whether a body has all of the request, or of a part, that led to an offer.
func (o offer) holdsABeginning(body string) bool {
	return slices.ContainsFunc(strings.Split(o.began, "|"), func(began string) bool { return holds(body, began) })
}

// roll gives an offer its fate, which does not depend on the order in which branches run.
func (w *world) roll(o offer) (fails bool, how uint32) {
	hash := fnv.New64a()
	fmt.Fprint(hash, w.seed, o.step, o.path, w.seed)
	n := uint32(hash.Sum64() * 0x9e3779b97f4a7c15 >> 40)
	return n%100 < w.failures, n / 100
}

func (w *world) note(o offer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.offers = append(w.offers, o)
}

func (w *world) Store(_ context.Context, name string, write flow.Write) (string, error) {
	r := view.Of(write.Record)
	o := offer{path: r.Property("path"), began: r.Property("began"), id: r.ID(), body: string(write.Record.Body), toStore: true}
	o.step, _ = strconv.Atoi(name)
	fails, how := w.roll(o)
	o.taken = !fails
	w.note(o)
	if fails {
		return "", []error{sdk.ErrFull, sdk.ErrUnavailable, errors.New("disk error")}[how%3]
	}
	return "", nil
}

func (w *world) Send(context.Context, string, *sdk.Record) error {
	return errors.New("these flows have no broker")
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	query := r.URL.Query()
	body, _ := io.ReadAll(r.Body)
	o := offer{path: query.Get("path"), began: query.Get("began"), id: r.Header["ESB-Message-Id"][0], body: string(body), oneWay: query.Get("oneWay") == "true"} //nolint:staticcheck // the spelling is esb's
	o.step, _ = strconv.Atoi(r.URL.Path[1:])
	fails, how := w.roll(o)
	o.taken, o.status = !fails, http.StatusOK
	reply := o.body
	if fails {
		o.status = []int{0, 0, 302, 400, 401, 404, 500, 503}[how%8]
	}
	if fails || how%2 == 0 {
		reply = fmt.Sprintf(`{"reply":"m%dr"}`, o.step)
	}
	w.note(o)
	if o.status == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{
		StatusCode: o.status, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(reply)), ContentLength: int64(len(reply)),
	}, nil
}
