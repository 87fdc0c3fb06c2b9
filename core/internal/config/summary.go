package config

import (
	"fmt"

	"github.com/esb/esb/sdk"
)

// Detail is an argument of a finding's message that its summary leaves out, such as a near name.
type Detail string

// summarize formats a message with no details, and with "…" for each place and quoted name.
func summarize(code sdk.Code, format string, args []any) string {
	general := make([]any, len(args))
	for i, arg := range args {
		switch arg.(type) {
		case Detail:
			general[i] = ""
		case Pos:
			general[i] = "…"
		default:
			// What esb lacks is told by its name, so two such names are two causes.
			general[i] = summaryArg{value: arg, keepName: code == sdk.Unsupported}
		}
	}
	return fmt.Sprintf(format, general...)
}

type summaryArg struct {
	value    any
	keepName bool
}

func (a summaryArg) Format(f fmt.State, verb rune) {
	if verb == 'q' && !a.keepName {
		fmt.Fprint(f, `"…"`)
		return
	}
	fmt.Fprintf(f, fmt.FormatString(f, verb), a.value)
}
