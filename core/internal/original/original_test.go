package original_test

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/original"
	"github.com/esb/esb/internal/adminapi"
)

const name = "0123456789abcdef0123456789abcdef"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func withChecksum(content string) []byte {
	return binary.BigEndian.AppendUint32([]byte(content), crc32.ChecksumIEEE([]byte(content)))
}

func folderWith(t *testing.T, content []byte) original.Folder {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "originals"), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, "originals", name), content, 0o600))
	return original.Folder{DataDir: dir}
}

func TestTheFirstFormatIsReadAndWritten(t *testing.T) {
	const body = "\x00line\r\nline\n"
	folder := folderWith(t, withChecksum("esb original 1\n"+`{"id":"a","headers":[{"name":"X-Tag","value":"1"}]}`+"\n"+body))
	o, err := folder.Read(name)
	check(t, err)
	if o.Message.ID != "a" || o.Message.Headers[0] != (adminapi.Header{Name: "X-Tag", Value: "1"}) || string(o.Body) != body {
		t.Fatalf("read %+v", o)
	}

	check(t, folder.Keep(name, o))
	written, err := folder.Copy(name)
	check(t, err)
	text := string(written[:len(written)-crc32.Size])
	if !strings.HasPrefix(text, "esb original 1\n"+`{"id":"a",`) || !strings.HasSuffix(text, "}\n"+body) {
		t.Errorf("wrote %q", text)
	}
}

func TestADamagedOrNewerFileIsNotShown(t *testing.T) {
	whole := withChecksum("esb original 1\n{}\nbody")
	for content, want := range map[string]string{
		"":                           "checksum",
		string(whole[:len(whole)-1]): "checksum",
		strings.Replace(string(whole), "body", "bodx", 1): "checksum",
		string(withChecksum("esb original 2\n{}\nbody")):  "later release",
	} {
		_, err := folderWith(t, []byte(content)).Read(name)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func TestANameFromARecordIsNoPath(t *testing.T) {
	folder := folderWith(t, nil)
	other := filepath.Join(folder.DataDir, "other")
	check(t, os.WriteFile(other, withChecksum("esb original 1\n{}\n"), 0o600))
	if _, err := folder.Read("../other"); !errors.Is(err, original.ErrNone) {
		t.Errorf("got %v", err)
	}
	folder.Forget("../other")
	_, err := os.Stat(other)
	check(t, err)
}
