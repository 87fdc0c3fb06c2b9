package admin

import (
	"strings"
	"testing"

	"github.com/esb/esb/internal/adminapi"
)

func TestABadHeaderIsRefusedWithoutItsValue(t *testing.T) {
	for _, c := range []struct {
		headers map[string]string
		want    string
	}{
		{map[string]string{"X Tag": "hush"}, "no valid name"},
		{map[string]string{"X-Key: hush": ""}, "no valid name"},
		{map[string]string{"": "hush"}, "no valid name"},
		{map[string]string{"X-Tag": "hush\r\nX-Other: 1"}, "line break"},
		{map[string]string{"X-Tag": "hush\n"}, "line break"},
		{map[string]string{"transfer-encoding": "hush"}, "belongs to a connection"},
		{map[string]string{"content-length": ""}, "belongs to a connection"},
		{map[string]string{"ESB-Message-Id": "hush"}, "esb's own"},
		{map[string]string{"Authorization": "Bearer ********"}, "mask"},
		{map[string]string{"content-type": "hush"}, "media type"},
		{map[string]string{"X-Tag": "hush", "x-tag": "hush"}, "twice"},
		{map[string]string{"X-Tag": strings.Repeat("hush", 20_000)}, "larger than"},
	} {
		_, err := readCorrection(adminapi.Correction{Headers: c.headers, Force: true}, Order{Verb: Replay, IDs: []string{"a"}})
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%.60v: got %v, want %q", c.headers, err, c.want)
		}
	}
}
