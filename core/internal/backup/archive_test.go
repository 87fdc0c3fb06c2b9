package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type entry struct {
	kind    entryKind
	name    string
	content string
}

var small = []entry{{File, "stores.json", "{}"}, {Folder, "stores/a\xff", ""}, {Export, "stores/b", "exported"}}

func pack(t testing.TB, entries []entry) []byte {
	var out bytes.Buffer
	w, err := newArchiveWriter(&out)
	for _, e := range entries {
		err = errors.Join(err, w.Add(e.kind, e.name, strings.NewReader(e.content)))
	}
	if err := errors.Join(err, w.Finish([]byte("summary"))); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// unpackArchive returns all that the reader handed out, also before an error.
func unpackArchive(data []byte) (entries []entry, summary string, err error) {
	r, err := newArchiveReader(bytes.NewReader(data))
	if err != nil {
		return nil, "", err
	}
	for {
		kind, name, err := r.Next()
		if errors.Is(err, io.EOF) {
			return entries, string(r.Summary()), nil
		}
		if err != nil {
			return entries, "", err
		}
		content, err := io.ReadAll(r)
		entries = append(entries, entry{kind, name, string(content)})
		if err != nil {
			return entries, "", err
		}
	}
}

// framed gives any frames the right checksums. Each is a kind and a payload.
func framed(frames ...string) []byte {
	var out bytes.Buffer
	w, _ := newArchiveWriter(&out)
	for _, frame := range frames {
		if frame != "" {
			_ = w.write(entryKind(frame[0]), []byte(frame[1:]))
		}
	}
	return out.Bytes()
}

func TestEntriesOfAnySizeComeBack(t *testing.T) {
	large := make([]byte, maxPayload+chunkSize+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	want := append([]entry{{Export, "stores/large", string(large)}}, small...)
	got, summary, err := unpackArchive(pack(t, want))
	if err != nil || summary != "summary" || !slices.Equal(got, want) {
		t.Errorf("got %d entries, %q, %v", len(got), summary, err)
	}
}

func TestEveryFlippedBitIsFoundBeforeItIsHandedOut(t *testing.T) {
	whole := pack(t, small)
	for bit := range 8 * len(whole) {
		changed := bytes.Clone(whole)
		changed[bit/8] ^= 1 << (bit % 8)
		got, _, err := unpackArchive(changed)
		if err == nil {
			t.Fatalf("bit %d went unnoticed", bit)
		}
		for i, e := range got {
			if e.kind != small[i].kind || e.name != small[i].name || !strings.HasPrefix(small[i].content, e.content) {
				t.Fatalf("bit %d gave %q", bit, e)
			}
		}
	}
}

func TestEveryCutIsFound(t *testing.T) {
	whole := pack(t, small)
	for size := range len(whole) {
		if _, _, err := unpackArchive(whole[:size]); !errors.Is(err, errCutShort) {
			t.Errorf("%d of %d bytes: %v", size, len(whole), err)
		}
	}
}

func TestWhatIsNoWholeArchiveIsRefused(t *testing.T) {
	whole := framed("Fa", "Cone", "Ctwo", "Z")
	frame := headSize + len("one") + checksumSize
	one := bytes.Index(whole, []byte("one")) - headSize
	for name, c := range map[string]struct {
		data []byte
		want error
	}{
		"another file":       {[]byte("<definitions/>\n"), errNotArchive},
		"one long line":      {bytes.Repeat([]byte("x"), 10_000), errNotArchive},
		"a later version":    {fmt.Appendf(nil, "%s%d\n", archiveMagic, archiveVersion+1), errNewer},
		"a dropped frame":    {slices.Concat(whole[:one], whole[one+frame:]), errArchiveDamaged},
		"swapped frames":     {slices.Concat(whole[:one], whole[one+frame:one+2*frame], whole[one:one+frame], whole[one+2*frame:]), errArchiveDamaged},
		"more after the end": {slices.Concat(whole, []byte{0}), errArchiveDamaged},
		"a huge frame":       {binary.BigEndian.AppendUint32(append(framed(), 'F'), maxPayload+1), errArchiveDamaged},
		"content first":      {framed("Cone", "Z"), errArchiveDamaged},
		"an unknown kind":    {framed("La", "Z"), errArchiveDamaged},
	} {
		if _, _, err := unpackArchive(c.data); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestNoNameLeadsOutOfADirectory(t *testing.T) {
	for _, name := range []string{"", ".", "..", "../a", "/a", "stores/../../a", "stores/../lock", "a/", "a//b", "a\x00"} {
		got, _, err := unpackArchive(framed("F"+name, "Z"))
		if !errors.Is(err, errArchiveDamaged) || got != nil {
			t.Errorf("%q: got %q, %v", name, got, err)
		}
	}
}

// FuzzReader also reads its input as frames with the right checksums, which it would seldom find itself.
func FuzzReader(f *testing.F) {
	f.Add(pack(f, small))
	f.Add([]byte("Fa|Cone|Ctwo|Db/c|Xd|Zsummary"))
	f.Add([]byte("F../a|Z"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, input := range [][]byte{data, framed(strings.Split(string(data), "|")...)} {
			got, _, err := unpackArchive(input)
			for _, e := range got {
				if !strings.HasPrefix(filepath.Join("/dir", e.name), "/dir/") {
					t.Fatalf("the name %q leads out", e.name)
				}
			}
			if err != nil {
				continue
			}
			again, _, err := unpackArchive(pack(t, got))
			if err != nil || !slices.Equal(again, got) {
				t.Fatalf("%q came back as %q, %v", got, again, err)
			}
			if _, _, err := unpackArchive(input[:len(input)-1]); err == nil {
				t.Fatal("it is whole without its last byte")
			}
		}
	})
}
