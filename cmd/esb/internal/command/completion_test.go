package command

import (
	"strings"
	"testing"
)

func TestCompletionOffersWhatMayComeNext(t *testing.T) {
	for line, want := range map[string]string{
		"st":                       "start store",
		"he":                       "help",
		"help pl":                  "plugin",
		"processor ":               "ls show activate pause deactivate",
		"--data store pl":          "plugin",
		"--data = store pl":        "plugin",
		"store browse orders --li": "--limit",
		"version -":                "--help --json",
		"start --config ":          "",
		"--data st":                "",
		"store rm orders -- --":    "",
		"plugin install ":          "",
	} {
		var out strings.Builder
		exit := Run(append([]string{completeWord}, strings.Split(line, " ")...), &out, t.Output(), nil)
		if got := strings.Join(strings.Fields(out.String()), " "); got != want || exit != 0 {
			t.Errorf("esb %s<Tab> offers %q with exit %d; want %q", line, got, exit, want)
		}
	}
}
