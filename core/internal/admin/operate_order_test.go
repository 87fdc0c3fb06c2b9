package admin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestASelectionThatIsEmptyOrUnclearIsRefused(t *testing.T) {
	read := func(body string) error {
		_, err := readOrder(httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), Replay, "orders")
		return err
	}
	for _, body := range []string{
		``, `null`, `[]`, `{}`, `{"all":false}`, `{"dryRun":true}`, `{"all":true} {}`,
		`{"where":{}}`, `{"where":null}`, `{"where":[]}`, `{"where":{"text":""}}`, `{"where":{"text":" "}}`, `{"where":{"txet":"a"}}`,
		`{"where":{"status":503,"text":""}}`, `{"where":{"text":"a","status":null}}`, `{"where":{"text":"a","key":null}}`,
		`{"where":{"text":"a","since":""}}`, `{"where":{"text":"a","until":"0001-01-01T00:00:00Z"}}`, `{"where":{"status":7}}`,
		`{"where":{"status":503,"text":"a","Text":"b"}}`, `{"where":{"text":"a"},"WHERE":null}`,
		`{"all":true,"where":{}}`, `{"all":true,"where":null}`, `{"all":true,"where":{"text":"a"}}`, `{"all":true,"ids":[]}`,
		`{"all":true,"set":""}`, `{"all":true,"dryRun":null}`, `{"all":true,"dry_run":true}`, `{"all":true,"dryRun":true,"dryrun":false}`,
		`{"ids":[]}`, `{"ids":["a",""]}`, `{"ids":["a"],"set":"s"}`, `{"set":""}`, `{"set":null}`, `{"set":"s","dryRun":true}`,
		`{"set":"s","body":"b"}`,
	} {
		if err := read(body); err == nil || statusOf(err) != http.StatusBadRequest {
			t.Errorf("%s gave %v", body, err)
		}
	}
	for _, body := range []string{`{"where":{"status":0}}`, `{"ids":["a"],"all":false}`, `{"all":true,"dryRun":true}`, `{"set":"s"}`, `{"ids":["a"],"body":""}`} {
		if err := read(body); err != nil {
			t.Errorf("%s gave %v", body, err)
		}
	}
}
