package sdk_test

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

// Stores hold these bytes, so they may never change their meaning.
const goldenHex = "01" +
	"0a02" + "6964" +
	"10" + "8194ebdc03" +
	"1a04" + "504f5354" +
	"2204" + "2f613f62" +
	"2a06" + "0a0148" + "1201ff" +
	"2a00" +
	"320c" + "0a0173" + "12016e" + "1a0174" + "220176" +
	"3a13" + "0a0153" + "120150" + "1802" + "2004" + "28f703" + "320145" + "3a0152" +
	"4202" + "0001"

var golden = sdk.Record{
	ID: "id", StoredAt: time.Unix(1, 1).UTC(), Method: "POST", To: "/a?b",
	Headers:    []sdk.Header{{Name: "H", Value: "\xff"}, {}},
	Properties: []sdk.Property{{Scope: "s", Name: "n", Type: "t", Value: "v"}},
	Failure: &sdk.Failure{
		Store: "S", Processor: "P", At: time.Unix(0, 2).UTC(), Attempts: 4, Status: 503, Error: "E", Reply: []byte("R"),
	},
	Body: []byte{0, 1},
}

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func encode(t testing.TB, r *sdk.Record) []byte {
	t.Helper()
	data, err := r.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func wantDecoded(t testing.TB, data []byte, want *sdk.Record) {
	t.Helper()
	got := sdk.Record{ID: "stale", Headers: []sdk.Header{{Name: "stale"}}}
	if err := got.UnmarshalBinary(data); err != nil {
		t.Fatal(err)
	}
	clear(data)
	if !reflect.DeepEqual(&got, want) {
		t.Fatalf("decoded %+v, want %+v", got, want)
	}
}

func TestRecordFormatNeverChanges(t *testing.T) {
	if got := hex.EncodeToString(encode(t, &golden)); got != goldenHex {
		t.Errorf("encoded %s\nwant    %s", got, goldenHex)
	}
	wantDecoded(t, unhex(t, goldenHex), &golden)
	if got, _ := golden.AppendBinary([]byte{7}); hex.EncodeToString(got) != "07"+goldenHex {
		t.Errorf("appended %x", got)
	}
	if golden.Size() != 22 {
		t.Errorf("Size = %d", golden.Size())
	}
}

func TestFieldsOfALaterReleaseSurviveADecodeAndAnEncode(t *testing.T) {
	const later = "a00101" + "aa01026869" + "b50100000000"
	inRecord := golden
	inRecord.Unknown = unhex(t, later)
	inFailure := sdk.Record{Failure: &sdk.Failure{Store: "s", Unknown: unhex(t, later)}}
	for text, want := range map[string]*sdk.Record{goldenHex + later: &inRecord, "01" + "3a11" + "0a0173" + later: &inFailure} {
		wantDecoded(t, unhex(t, text), want)
		got := hex.EncodeToString(encode(t, want))
		if got != text {
			t.Errorf("encoded %s\nwant    %s", got, text)
		}
	}
}

func TestAnUnknownFieldOfAHeaderIsPassedOver(t *testing.T) {
	wantDecoded(t, unhex(t, "01"+"2a06"+"0a0148"+"4a0178"), &sdk.Record{Headers: []sdk.Header{{Name: "H"}}})
}

func TestBrokenBytesAreAnError(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "no bytes",
		"02":                         "format 2",
		goldenHex[:len(goldenHex)-2]: "unexpected EOF",
		"012a020a05":                 "unexpected EOF",
		"0100":                       "field number",
	} {
		if err := new(sdk.Record).UnmarshalBinary(unhex(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func randomRecord(random *rand.Rand) *sdk.Record {
	data := func() (b []byte) {
		for range []int{0, 1, 20, 127, 128, 300}[random.IntN(6)] {
			b = append(b, byte(random.Uint32()))
		}
		return b
	}
	text := func() string { return string(data()) }
	instant := func() time.Time {
		if random.IntN(4) == 0 {
			return time.Time{}
		}
		return time.Unix(0, int64(random.Uint64())).UTC()
	}
	r := &sdk.Record{ID: text(), StoredAt: instant(), Method: text(), To: text(), Body: data()}
	for range random.IntN(4) {
		r.Headers = append(r.Headers, sdk.Header{Name: text(), Value: text()})
	}
	for range random.IntN(4) {
		r.Properties = append(r.Properties, sdk.Property{Scope: text(), Name: text(), Type: text(), Value: text()})
	}
	switch random.IntN(3) {
	case 0:
		r.Failure = &sdk.Failure{}
	case 1:
		r.Failure = &sdk.Failure{
			Store: text(), Processor: text(), At: instant(), Attempts: random.Int(),
			Status: random.IntN(700) - 100, Error: text(), Reply: data(),
		}
	}
	return r
}

func TestEveryRecordSurvivesARoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		r := randomRecord(random)
		wantDecoded(t, encode(t, r), r)
	}
}

func generated(r *sdk.Record) *protocol.Record {
	nanos := func(t time.Time) int64 {
		if t.IsZero() {
			return 0
		}
		return t.UnixNano()
	}
	g := &protocol.Record{Id: []byte(r.ID), StoredAt: nanos(r.StoredAt), Method: []byte(r.Method), To: []byte(r.To), Body: r.Body}
	for _, h := range r.Headers {
		g.Headers = append(g.Headers, &protocol.Record_Header{Name: []byte(h.Name), Value: []byte(h.Value)})
	}
	for _, p := range r.Properties {
		g.Properties = append(g.Properties, &protocol.Record_Property{
			Scope: []byte(p.Scope), Name: []byte(p.Name), Type: []byte(p.Type), Value: []byte(p.Value),
		})
	}
	if f := r.Failure; f != nil {
		g.Failure = &protocol.Record_Failure{
			Store: []byte(f.Store), Processor: []byte(f.Processor), At: nanos(f.At), Attempts: int64(f.Attempts),
			Status: int64(f.Status), Error: []byte(f.Error), Reply: f.Reply,
		}
	}
	return g
}

func TestEncodingAgreesWithTheProtocolsRecord(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 500 {
		r := randomRecord(random)
		var parsed protocol.Record
		if err := proto.Unmarshal(encode(t, r)[1:], &parsed); err != nil || !proto.Equal(&parsed, generated(r)) {
			t.Fatalf("generated code reads %v, %v; want %v", &parsed, err, generated(r))
		}
		data, err := proto.MarshalOptions{}.MarshalAppend([]byte{1}, generated(r))
		if err != nil {
			t.Fatal(err)
		}
		wantDecoded(t, data, r)
	}
}

func FuzzWhateverDecodesSurvivesARoundTrip(f *testing.F) {
	f.Add(unhex(f, goldenHex))
	f.Add(unhex(f, "013a00"))
	f.Add(unhex(f, "010b0c2801"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var r sdk.Record
		before := bytes.Clone(data)
		err := r.UnmarshalBinary(data)
		if !bytes.Equal(data, before) {
			t.Fatal("decoding changed its input")
		}
		if err == nil {
			wantDecoded(t, encode(t, &r), &r)
		}
	})
}
