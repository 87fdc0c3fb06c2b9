package textfile_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/sdk/textfile"
)

func TestPropertiesAreReadAsJavaReadsThem(t *testing.T) {
	for text, want := range map[string]map[string]string{
		"url = http://h/a\\\n    /b\nnext=1":     {"url": "http://h/a/b", "next": "1"},
		"lo\\\n  ng \\\n = 1":                    {"long": "1"},
		"a=1\\\n\nb=2":                           {"a": "1", "b": "2"},
		"a=1\\\n#2\\\n3":                         {"a": "1#23"},
		"# C:\\\na=1":                            {"a": "1"},
		"dir=C:\\\\\nb=2":                        {"dir": `C:\`, "b": "2"},
		"a=1\\":                                  {"a": "1"},
		`face=\uD83D\ude00 \u00e9 é`:             {"face": "😀 é é"},
		`a=\\uD83D\\uDE00`:                       {"a": `\uD83D\uDE00`},
		"\ufeffhome: ${HOME}\n! note\nb c\nnone": {"home": "${HOME}", "b": "c", "none": ""},
	} {
		for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
			saved := strings.ReplaceAll(text, "\n", lineEnd)
			got, err := textfile.ParseProperties([]byte(saved))
			if err != nil || !maps.Equal(got, want) {
				t.Errorf("%q is %q, %v; want %q", saved, got, err, want)
			}
		}
	}
}

func TestPropertiesThatCannotBeReadSayWhy(t *testing.T) {
	for text, want := range map[string]string{
		"a=caf\xe9":               "not UTF-8",
		"a=1\\\n2\nb=C:\\users\n": "Line 3",
	} {
		_, err := textfile.ParseProperties([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v; want an error with %q", text, err, want)
		}
	}
}

func TestAByteOrderMarkNamesTheEncodingAndIsLeftOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, saved := range []string{"é", "\ufeffé", "\xff\xfe\xe9\x00", "\xfe\xff\x00\xe9"} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := textfile.Read(path)
		if err != nil || string(got) != "é" {
			t.Errorf("%q is %q, %v", saved, got, err)
		}
	}
}
