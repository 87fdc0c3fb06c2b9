package policy

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/esb/esb/sdk"
)

// OnFailure makes a policy an [sdk.Explainer]. It follows [Policy.Decide].
func (p Policy) OnFailure() string {
	r := p.Retry
	after := fmt.Sprintf("After %d attempts", r.Attempts)
	if r.Attempts == 1 {
		after = "After 1 attempt"
	}
	var text string
	switch {
	case p.Action.Action == sdk.ActionDeactivate:
		return "No message is tried: the processor deactivates at the first, since " + p.Action.Reason + "."
	case r.Attempts == 0:
		text = "A message is tried again until it succeeds"
	case r.Drop:
		text = after + ", a message is dropped"
	case r.SetAside.Action == "":
		text = after + ", the processor deactivates, and the message stays in its store"
	default:
		text = after + ", a message is " + r.aside()
	}
	if len(r.FailCodes) > 0 {
		text += fmt.Sprintf("; one that gets %s is %s at once", statusList(r.FailCodes), r.aside())
	}
	return text + "."
}

func (r Retry) aside() string {
	if r.SetAside.Action == sdk.ActionInject {
		return fmt.Sprintf("given to the sequence %q", r.SetAside.Target)
	}
	return fmt.Sprintf("parked in %q", r.SetAside.Target)
}

func statusList(statuses []int) string {
	const mostNamed = 6
	if len(statuses) > mostNamed {
		return "a status in " + FailCodes.Name
	}
	var texts []string
	for _, status := range statuses {
		texts = append(texts, strconv.Itoa(status))
	}
	return "status " + strings.Join(texts, " or ")
}
