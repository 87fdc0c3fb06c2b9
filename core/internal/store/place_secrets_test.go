package store

import (
	"fmt"
	"testing"

	"github.com/esb/esb/sdk"
)

func TestANewPasswordLeavesAStoreTheSameAndANewHostDoesNot(t *testing.T) {
	define := func(url, pin string) Definition {
		d := Definition{Params: sdk.Params{"url": url, "pin": pin}}
		d.Plugin.Params = []sdk.Param{{Name: "url"}, {Name: "pin", Secret: true}}
		return d
	}
	before := define("amqp://u:old@first", "1")
	for url, want := range map[string]string{"amqp://u:new@first": "[]", "amqp://u:old@second": "[url]"} {
		if got := fmt.Sprint(changedBehindMasks(before, define(url, "2"))); got != want {
			t.Errorf("%s changes %s, want %s", url, got, want)
		}
	}
}
