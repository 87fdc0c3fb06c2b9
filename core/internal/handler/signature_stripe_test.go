package handler_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

// stripeCase is what test/outside/stripe reads and writes. It signs a case that has no header.
type stripeCase struct {
	Secret    string
	Body      []byte
	Timestamp int64
	Header    string
	Valid     bool
}

func TestSignaturesAgreeWithStripesLibrary(t *testing.T) {
	need.Slow(t, "builds Stripe's library")
	program, err := build.Plain(t.TempDir(), "test/outside/stripe")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Now()
	var cases []stripeCase
	for _, body := range []string{"", `{"object": "event"}`, "caf\xe9\x00\r\n", strings.Repeat("é", 50_000)} {
		for _, age := range []int64{-60, 0, 60, 600} {
			cases = append(cases, stripeCase{Secret: signingSecret, Body: []byte(body), Timestamp: now.Unix() - age})
		}
	}
	signedByStripe := len(cases)
	stamp, good, _ := strings.Cut(webhookSender("stripe").headers(now, "hello", signingSecret)[1], ",")
	_, wrong, _ := strings.Cut(webhookSender("stripe").headers(now, "hello", strangeSecret)[1], ",")
	forms := strings.NewReplacer("STAMP", stamp, "TIME", stamp[2:], "GOOD", good, "WRONG", wrong, "HEX", good[3:], "UPPER", strings.ToUpper(good[3:]))
	for _, form := range []string{
		"STAMP,GOOD", "GOOD,STAMP", "STAMP,WRONG,GOOD", "STAMP,GOOD,v0=00", "STAMP,v1=zz,GOOD", "STAMP,v1=UPPER", "t=1,STAMP,GOOD", "t=0TIME,GOOD",
		"STAMP,WRONG", "STAMP,v0=HEX", "STAMP", "GOOD", "STAMP,GOOD,t=1", "STAMP, GOOD", "STAMP,GOOD,", "STAMP,GOOD,a=b=c", "STAMP,GOOD00",
		"t=x,GOOD", "t=x,STAMP,GOOD",
	} {
		cases = append(cases, stripeCase{Secret: signingSecret, Body: []byte("hello"), Header: forms.Replace(form)})
	}

	input, _ := json.Marshal(cases)
	command := exec.CommandContext(t.Context(), program)
	command.Stdin = bytes.NewReader(input)
	command.Stderr = t.Output()
	output, err := command.Output()
	if err == nil {
		err = json.Unmarshal(output, &cases)
	}
	if err != nil {
		t.Fatal(err)
	}
	if !cases[0].Valid || !cases[signedByStripe].Valid {
		t.Fatal("the library refuses a good signature")
	}
	rig := newChainRig(t, nil, webhookSender("stripe").xml())
	for _, c := range cases {
		got := rig.check(string(c.Body), "Stripe-Signature", c.Header)
		if (got.Status == http.StatusOK) != c.Valid {
			t.Errorf("%s: Stripe says %t, and esb %+v", c.Header, c.Valid, got)
		}
	}
}
