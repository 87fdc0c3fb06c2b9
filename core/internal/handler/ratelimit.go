package handler

import (
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/pool"
)

// The bounds of rate, and of burst, keep the waits that follow from them within a time.Duration.
const (
	minRate = 1e-6
	maxRate = 1e9
)

// rateLimit refuses a caller who sends too fast. Names and addresses are kept apart, so that
// strangers take no room from the callers who have a name.
type rateLimit struct {
	names     *buckets[string]
	addresses *buckets[netip.Prefix]
}

func buildRateLimit(e *element) Handler {
	perSecond := readRate(e)
	burst := int(math.Ceil(perSecond))
	value, found := e.property("burst").Injected()
	if found {
		burst = value.Int(burst)
	}
	if burst < 1 || burst > maxRate {
		value.Invalid("burst is %d; write how many requests may come at once, from 1 to %d", burst, int(maxRate))
	}
	h, _ := pool.Get(e.pool, config.FingerprintOf(e.Path(), perSecond, burst), func() (*rateLimit, error) {
		return &rateLimit{
			names:     newBuckets[string](rate.Limit(perSecond), burst, maxBuckets),
			addresses: newBuckets[netip.Prefix](rate.Limit(perSecond), burst, maxBuckets),
		}, nil
	})
	return h
}

// readRate returns 1 after reporting a rate that it cannot use.
func readRate(e *element) float64 {
	value, found := e.need("rate", "how many requests a caller may send in a second")
	if found {
		value, found = value.Injected()
	}
	if !found {
		return 1
	}
	perSecond, err := strconv.ParseFloat(value.Trimmed(), 64)
	if err == nil && perSecond >= minRate && perSecond <= maxRate {
		return perSecond
	}
	value.Invalid("rate is %q; write the requests in a second, from 0.000001 to %d, such as 100 or 0.5", value.Trimmed(), int(maxRate))
	return 1
}

func (h *rateLimit) Check(r *Request) *Refusal {
	var wait time.Duration
	if r.Caller != "" {
		wait = h.names.take(r.Caller, time.Now())
	} else {
		wait = h.addresses.take(addressOf(r), time.Now())
	}
	if wait == 0 {
		return nil
	}
	return &Refusal{Status: http.StatusTooManyRequests, RetryAfter: wait, Reason: "the caller is over its rate"}
}

// addressOf goes by the connection, since a caller writes the headers. An IPv6 host is commonly free
// to use any address of a /64, so that counts as one.
func addressOf(r *Request) netip.Prefix {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // All that are not IP addresses count as one.
	address := remote.Addr().Unmap()
	prefix, _ := address.Prefix(min(address.BitLen(), 64)) // The length always fits.
	return prefix
}
