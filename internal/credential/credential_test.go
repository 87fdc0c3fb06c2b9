package credential

import (
	"strings"
	"testing"
)

func TestCredentialsAreKnownByName(t *testing.T) {
	for name := range strings.FieldsSeq(`Authorization Proxy-Authorization cookie Set-Cookie X-API-Key apikey API_KEY X-Auth X-Auth-Token
		basicAuth Ocp-Apim-Subscription-Key X-Amz-Security-Token X-JWT-Assertion clientSecret store.jms.password db_pwd JSESSIONID`) {
		if got := MaskValue(name, "v"); got != Masked {
			t.Errorf("%s is shown as %q", name, got)
		}
	}
	for name := range strings.FieldsSeq("Content-Type SOAPAction Idempotency-Key X-Request-Id Author passenger key ordering.key OUT_ONLY") {
		if got := MaskValue(name, "v"); got != "v" {
			t.Errorf("%s is shown as %q", name, got)
		}
	}
}

func TestAddressesLoseOnlyTheirCredentials(t *testing.T) {
	for given, want := range map[string]string{
		"amqp://ann:p@ss@broker:5672/v":          "amqp://ann:***@broker:5672/v",
		"http://shop:80/a@b?to=c@d":              "http://shop:80/a@b?to=c@d",
		"/a?id=1&access%5Ftoken=x==&Key=y&mode=": "/a?id=1&access%5Ftoken=***&Key=***&mode=",
		"jdbc:x://db;user=ann;password=p":        "jdbc:x://db;user=ann;password=***",
		`Post "http://a/?sig=s": EOF`:            `Post "http://a/?sig=***": EOF`,
		"text/xml;charset=UTF-8":                 "text/xml;charset=UTF-8",
	} {
		if got := strings.ReplaceAll(Mask(given), Masked, "***"); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}

func TestABrokersPasswordIsMaskedWhateverItHolds(t *testing.T) {
	if got := Mask("amqp://u:a/b ?#@c@client/v?brokerlist='tcp://mq:1'"); got != "amqp://u:"+Masked+"@client/v?brokerlist='tcp://mq:1'" {
		t.Errorf("got %s", got)
	}
}
