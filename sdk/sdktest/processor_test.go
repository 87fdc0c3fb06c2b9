package sdktest_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

// recorder keeps the last failure that it is told of.
type recorder struct {
	plan sdk.Plan
	last sdk.Outcome
}

func (r *recorder) Plan() sdk.Plan { return r.plan }

func (r *recorder) Decide(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
	r.last = d.Last
	return sdk.Send("shop"), nil
}

func (r *recorder) plugin() sdk.Plugin {
	return sdk.Plugin{
		Description:  sdk.Description{Name: "recorder", Kind: sdk.KindProcessor},
		NewProcessor: func(sdk.Params) (sdk.Processor, error) { return r, nil },
	}
}

func TestAProcessorSeesOnlyWhatTheServerWouldShowOfARefusal(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(bytes.Repeat([]byte("a"), sdk.MaxReply+1))
	_ = packer.Close()
	header := sdk.Headers{"content-encoding": {"gzip"}, "retry-after": {"7"}, "set-cookie": {"a=1"}}

	var r recorder
	_, err := sdktest.Decide(r.plugin(), nil, sdk.Record{}, sdk.Outcome{Status: 429, Reply: packed.Bytes(), Header: header})
	if err != nil || string(r.last.Reply) != strings.Repeat("a", sdk.MaxReply) {
		t.Errorf("got %d bytes, %v", len(r.last.Reply), err)
	}
	if r.last.RetryAfter != 7*time.Second || r.last.Header["Retry-After"] == nil || r.last.Header.Get("Set-Cookie") != "" {
		t.Errorf("got a wait of %v and the headers %v", r.last.RetryAfter, r.last.Header)
	}
}
