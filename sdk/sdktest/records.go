package sdktest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/sdk"
)

var storedAt = time.Date(2024, time.February, 29, 23, 59, 58, 123456789, time.UTC)

func plainRecord(id string) *sdk.Record {
	return &sdk.Record{
		ID: id, StoredAt: storedAt, Method: "POST", To: "/orders",
		Headers: []sdk.Header{{Name: "Content-Type", Value: "text/plain"}},
		Body:    []byte("the body of " + id),
	}
}

// sizedRecord has a body that does not compress.
func sizedRecord(id string, size int) *sdk.Record {
	var seed [32]byte
	copy(seed[:], id)
	r := plainRecord(id)
	r.Body = make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(r.Body)
	return r
}

// awkwardRecords are what a store loses if it maps records onto a broker's own fields carelessly.
func awkwardRecords() []*sdk.Record {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	many := plainRecord("many headers")
	for i := range 300 {
		many.Headers = append(many.Headers, sdk.Header{Name: fmt.Sprint("X-", 300-i), Value: fmt.Sprint(i)})
	}
	return []*sdk.Record{
		{
			ID: "urn:uuid:every-field é", StoredAt: storedAt, Method: "PATCH", To: "/a%2Fb/é?q=1&q=%20#",
			Headers: []sdk.Header{
				{Name: "SOAPAction", Value: `"urn:order"`},
				{Name: "x-twice", Value: "second"},
				{Name: "Empty"},
				{Name: "x-twice", Value: "first"},
				{Name: "X-Latin-1", Value: "caf\xe9 \xff\xfe"},
				{Name: "X-Spaces", Value: " \tpadded "},
				{Name: "X-Long", Value: strings.Repeat("long ", 14_000)},
			},
			Properties: []sdk.Property{
				{Name: "target.endpoint", Value: "shop"},
				{Scope: "axis2", Name: "HTTP_SC", Type: "INTEGER", Value: "202"},
				{Name: "HTTP_SC", Type: "OM", Value: "<a>\r\n\x00𝄞</a>"},
				{Name: "empty"},
			},
			Failure: &sdk.Failure{
				Store: "orders", Processor: "deliver", At: storedAt.Add(time.Hour),
				Attempts: 4, Status: 503, Error: "refused\nagain", Reply: everyByte,
			},
			Body: everyByte,
		},
		{ID: "only an ID"},
		{ID: "empty body", StoredAt: storedAt, Method: "GET", To: "/", Body: []byte{}},
		{ID: "empty failure", Failure: &sdk.Failure{}, Body: []byte{0}},
		{ID: "text", Body: []byte("\xef\xbb\xbf<a/>\r\n")},
		many,
		plainRecord("twin"),
		plainRecord("twin"),
	}
}

// clone returns a deep copy in which equal records are also deeply equal.
func clone(r *sdk.Record) *sdk.Record {
	c := *r
	c.StoredAt = r.StoredAt.UTC()
	c.Headers = slices.Concat(r.Headers)
	c.Properties = slices.Concat(r.Properties)
	c.Body = slices.Concat(r.Body)
	if r.Failure != nil {
		f := *r.Failure
		f.At, f.Reply = f.At.UTC(), slices.Concat(f.Reply)
		c.Failure = &f
	}
	return &c
}

// compare names the first field that differs.
func compare(got, want *sdk.Record) error {
	if !bytes.Equal(got.Body, want.Body) {
		return fmt.Errorf("record %q: Body has %d bytes, %.40q; want %d, %.40q", want.ID, len(got.Body), got.Body, len(want.Body), want.Body)
	}
	fields := func(r sdk.Record) reflect.Value {
		r.Body = nil
		return reflect.ValueOf(*clone(&r))
	}
	g, w := fields(*got), fields(*want)
	for i := range g.NumField() {
		if a, b := g.Field(i).Interface(), w.Field(i).Interface(); !reflect.DeepEqual(a, b) {
			return fmt.Errorf("record %q: %s is %.300q; want %.300q", want.ID, g.Type().Field(i).Name, fmt.Sprintf("%+v", a), fmt.Sprintf("%+v", b))
		}
	}
	return nil
}
