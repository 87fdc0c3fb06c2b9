package load_test

import (
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/stores/badger"
)

func TestATrackKeyThatNamesACredentialIsReportedAndNotUsed(t *testing.T) {
	for expression, used := range map[string]bool{"json-eval($.order)": true, "$trp:X-Api-Key": false, "json-eval($.password)": false} {
		set, findings := bustest.Load(`<messageStore name="s" class="badger"><parameter name="track.key">`+expression+`</parameter></messageStore>`, badger.Plugin())
		reported := len(findings) == 1 && strings.Contains(findings[0].Message, "names a credential")
		if d := set.Stores[0]; (d.TrackKey != nil) != used || reported == used || len(d.Expressions)+len(d.Params["track.key"]) > 0 {
			t.Errorf("%s gives %+v and %v", expression, d, findings)
		}
	}
}
