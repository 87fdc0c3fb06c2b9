package endpoint

import (
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/pool"
)

// suspension keeps send and call away from an endpoint that has failed.
type suspension struct {
	// One that is not configured acts only in a group, where another endpoint can take over.
	configured bool
	// codes suspend at once; none means every error. timeoutCodes are tolerated for a while first.
	codes, timeoutCodes []int
	initial, maximum    time.Duration
	factor              float64
	tolerated           int
	retryDelay          time.Duration

	mu       sync.Mutex
	until    time.Time
	last     time.Duration
	timeouts int
}

func defaultSuspension() *suspension {
	return &suspension{
		timeoutCodes: []int{flow.CodeTimeout, flow.CodeConnectionClosed},
		initial:      30 * time.Second, maximum: math.MaxInt64, factor: 1,
	}
}

func buildSuspension(e *config.Element) *suspension {
	suspend, mark, old := e.Child("suspendOnFailure"), e.Child("markForSuspension"), e.ChildText("suspendDurationOnFailure")
	s := defaultSuspension()
	s.configured = suspend != nil || mark != nil || old.Set
	if seconds := old.Int(-1); seconds >= 0 {
		s.initial = time.Duration(seconds) * time.Second
	}
	if suspend != nil {
		s.codes = errorCodes(suspend, nil)
		s.initial = suspend.ChildText("initialDuration").Duration(s.initial)
		s.maximum = suspend.ChildText("maximumDuration").Duration(s.maximum)
		if factor := suspend.ChildText("progressionFactor"); !factor.Empty() {
			f, err := strconv.ParseFloat(factor.Trimmed(), 64)
			if err != nil || math.IsNaN(f) {
				factor.Invalid("<progressionFactor> is %q; write a number such as 1.5", factor.Trimmed())
			} else if f > 0 {
				s.factor = f
			}
		}
	}
	if mark != nil {
		s.timeoutCodes = errorCodes(mark, s.timeoutCodes)
		s.tolerated = mark.ChildText("retriesBeforeSuspension").Int(0)
		s.retryDelay = mark.ChildText("retryDelay").Duration(0)
	}
	return s
}

// keepingSuspension gives an endpoint that has been built from e the suspension that it had before a
// reload, if it has not changed.
func (b Builder) keepingSuspension(built flow.Endpoint, e *config.Element) flow.Endpoint {
	var l *leaf
	switch built := built.(type) {
	case *leaf:
		l = built
	case *wsdlPort:
		l = built.options
	default:
		return built
	}
	l.suspension, _ = pool.Get(b.Pool, e.Fingerprint(), func() (*suspension, error) { return l.suspension, nil })
	return built
}

func errorCodes(e *config.Element, fallback []int) []int {
	return codeList(e.ChildText("errorCodes"), fallback)
}

func codeList(list config.Value, fallback []int) []int {
	if list.Empty() {
		return fallback
	}
	var codes []int
	for _, text := range list.List() {
		one := list
		one.Raw = text
		codes = append(codes, one.Int(0))
	}
	return codes
}

func (s *suspension) remaining() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Until(s.until)
}

func (s *suspension) succeeded() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.until, s.last, s.timeouts = time.Time{}, 0, 0
}

func (s *suspension) failed(code int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	switch {
	case now.Before(s.until):
		// Calls that were in flight together are one failure.
		return
	case slices.Contains(s.timeoutCodes, code):
		if s.timeouts++; s.timeouts <= s.tolerated {
			s.until = now.Add(s.retryDelay)
			return
		}
	case len(s.codes) > 0 && !slices.Contains(s.codes, code):
		return
	}
	next := float64(s.initial)
	if s.last > 0 {
		next = float64(s.last) * s.factor
	}
	s.last = time.Duration(min(next, float64(s.maximum), math.MaxInt64/2))
	s.until, s.timeouts = now.Add(s.last), 0
}
