package policy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/esb/esb/sdk"
)

// IsSuccess reports whether a status is 2xx.
func IsSuccess(status int) bool { return status/100 == 2 }

// Statuses reads a list of HTTP statuses, each once.
func (r *Reader) Statuses(param string) []int {
	var codes []int
	for _, text := range strings.Fields(strings.ReplaceAll(r.Params[param], ",", " ")) {
		code, err := strconv.Atoi(text)
		if err != nil || code < 100 || code > 599 {
			r.Report(param, sdk.Invalid, "holds %q: write HTTP statuses from 100 to 599, separated by commas", text)
			return nil
		}
		if !slices.Contains(codes, code) {
			codes = append(codes, code)
		}
	}
	return codes
}

// failCodes reads the statuses that set a message aside at once.
func (r *Reader) failCodes(canSetAside bool) []int {
	codes := r.Statuses(FailCodes.Name)
	if len(codes) > 0 && !canSetAside {
		r.Report(FailCodes.Name, sdk.Invalid, "needs a fail store; name one in %s", failStore)
	}
	for _, code := range codes {
		if IsSuccess(code) {
			r.Report(FailCodes.Name, sdk.Invalid, "holds %d, but a 2xx status always counts as delivered; remove it", code)
		}
	}
	return codes
}
