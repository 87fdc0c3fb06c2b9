package jsontree

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

const sample = `{"z":1.10,"a":[true,false,null,-0,1E+400,{}],"z":"<é\n\"\\\u0001>","big":12345678901234567890}`

func TestOrderRepeatedKeysAndDigitsSurvive(t *testing.T) {
	v, err := Parse([]byte(" \r\n" + strings.ReplaceAll(sample, ",", "\t, ")))
	if err != nil || v.String() != sample {
		t.Fatal(v, err)
	}
	c := v.Copy()
	v.Members[1].Value.Items[0].Text = "false"
	v.Members[0].Name = "changed"
	if c.String() != sample {
		t.Errorf("the copy changed with the original: %s", c)
	}
}

func TestErrorsSayWhereAndWhat(t *testing.T) {
	for text, want := range map[string]string{
		``:                         "offset 0: expected a value",
		`[1,]`:                     "offset 3: expected a value",
		`{a:1}`:                    "offset 1: expected a name",
		`{"a" 1}`:                  "offset 5: expected ':'",
		`01`:                       "offset 1: expected nothing after",
		`1.`:                       "offset 2: expected a digit",
		`["a`:                      "offset 1: the string that starts here",
		`"\x"`:                     "offset 0: in the string",
		"\"\xff\"":                 "offset 1: the text is not UTF-8",
		strings.Repeat("[", 1<<20): "offset 512: arrays and objects are nested more than 512",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: %v; want %s", text, err, want)
		}
	}
	if _, err := Parse([]byte(strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth))); err != nil {
		t.Error(err)
	}
}

func tokens(text []byte) (all []json.Token) {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	for {
		token, err := d.Token()
		if err != nil {
			return append(all, err)
		}
		all = append(all, token)
	}
}

func FuzzParseAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{sample, `"\ud83d\ude00\ud83d"`, "1\x00", "-", "[1 2]", "\"\t\"", `"\`, "\"\xff\""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var back string
		if err := json.Unmarshal([]byte(`"`+Escape(string(text))+`"`), &back); err != nil || back != string(bytes.Runes(text)) {
			t.Fatalf("escaping gave %q, %v", back, err)
		}
		v, err := Parse(text)
		if err != nil && strings.Contains(err.Error(), "nested more than") {
			return
		}
		if valid := json.Valid(text) && utf8.Valid(text); valid != (err == nil) {
			t.Fatalf("valid is %v, but the error is %v", valid, err)
		}
		if err == nil && !reflect.DeepEqual(tokens(text), tokens(v.Append(nil))) {
			t.Fatalf("written back as %s", v)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for _, kib := range []int{1, 10, 100} {
		b.Run(fmt.Sprint(kib, "KiB"), func(b *testing.B) {
			const item = `{"id":12345,"name":"a plain product name","price":12.5,"n":true},`
			text := []byte("[" + strings.Repeat(item, kib*16) + "0]")
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Parse(text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
