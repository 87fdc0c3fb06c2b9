package host

import (
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

func TestAPluginThatHangsCostsALoadOneTimeOut(t *testing.T) {
	for reason, hang := range map[string]func(sdk.Plugin){
		"it made no processor within": func(p sdk.Plugin) { _, _ = p.NewProcessor(sdk.Params{"hang": "true"}) },
		"it finished no check within": func(p sdk.Plugin) { p.Check(sdk.Params{"hang": "true"}) },
	} {
		t.Run(reason, func(t *testing.T) {
			p, _ := bundledPlugin(t, policyPlugin.Description)
			if err := p.Start(t.Context()); err != nil {
				t.Fatal(err)
			}
			load := p.ForLoad(t.Context())
			p.supervisor.answerTimeout = 50 * time.Millisecond
			hang(load)
			p.supervisor.answerTimeout = answerTimeout

			// The plugin would answer these, if it were asked.
			_, err := load.NewProcessor(nil)
			if err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("NewProcessor after the time-out: %v", err)
			}
			findings := load.Check(nil)
			if len(findings) != 1 || findings[0].Code != sdk.Invalid || !strings.Contains(findings[0].Message, reason) {
				t.Errorf("Check after the time-out: %v", findings)
			}
			_, err = p.ForLoad(t.Context()).NewProcessor(nil)
			if err != nil {
				t.Errorf("the next load: %v", err)
			}
		})
	}
}
