package secrets

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder makes files, and for a content that starts with "-> ", links.
func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			check(t, os.Symlink(target, path))
		} else {
			check(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	return dir
}

func TestAFileGivesItsSecretHoweverItWasSaved(t *testing.T) {
	s := Source{Paths: Paths{Dir: folder(t, map[string]string{
		"plain": "v1", "unix": "v1\n", "windows": "\uFEFFv1\r\n", "utf16": "\xFF\xFEv\x001\x00\r\x00\n\x00", "lines": " a\nb\n\n",
		"..2031_01/mounted": "v1", "..2031_01/erp/password": "v1",
		"..data": "-> ..2031_01", "mounted": "-> ..data/mounted", "erp": "-> ..data/erp",
		"empty": "\n",
	})}}
	want := map[string]string{"plain": "v1", "unix": "v1", "windows": "v1", "utf16": "v1", "lines": " a\nb\n", "mounted": "v1", "erp/password": "v1"}
	all, err := s.All()
	if err != nil || !maps.Equal(all, want) {
		t.Errorf("got %q, %v", all, err)
	}
}

func TestASecretThatCannotBeHadSaysWhy(t *testing.T) {
	top := folder(t, map[string]string{
		"outside": "kept out", "in/link": "-> ../outside", "in/broken": "-> gone", "in/empty": " \n", "in/.hidden": "v",
		"in/large": strings.Repeat("x", maxSecretSize+1), "in/folder/file": "v", "in/" + adminToken: "v",
	})
	check(t, syscall.Mkfifo(filepath.Join(top, "in/pipe"), 0o600))
	// None of these is a reason to use the variable.
	s := Source{Paths: Paths{Dir: filepath.Join(top, "in")}, variables: map[string]string{"broken": "v", "empty": "v", "link": "v", "BLANK": " "}}
	for alias, want := range map[string]string{
		"../outside": "starts with a dot", filepath.Join(top, "outside"): "start with /", ".hidden": "starts with a dot", "": "must not be empty",
		"link": "leads out of --secrets", "broken": "cannot be read", "large": "larger than 64", "folder": "no regular file", "pipe": "no regular file",
		adminToken: "admin token", "empty": "unset: its file is empty", "BLANK": "unset: its variable is empty", "absent": "unset: " + s.Dir + " has no file",
	} {
		value, err := s.Secret(alias, FileOrVariable)
		got := fmt.Sprint(err)
		if _, isUnset := errors.AsType[UnsetError](err); isUnset {
			got = "unset: " + got
		}
		if value != "" || !strings.Contains(got, want) {
			t.Errorf("%q gives %q, %s; want %q", alias, value, got, want)
		}
	}
}

func TestAFileWinsOverTheEnvFileAndThatOverTheEnvironment(t *testing.T) {
	for _, name := range []string{"A", "B", "C"} {
		t.Setenv(name, "environment")
	}
	dir := folder(t, map[string]string{"A": "file", ".env": "A=env file\nB=env file\n" + adminToken + "=v"})
	s := Source{Paths: Paths{Dir: dir, EnvFile: filepath.Join(dir, ".env")}}
	check(t, s.ReadEnvFile())
	for place, want := range map[Place]string{FileOrVariable: "file,env file,environment,", FileOnly: "file,,,", VariableOnly: "env file,env file,environment,"} {
		var got string
		for _, name := range []string{"A", "B", "C"} {
			value, _ := s.Secret(name, place)
			got += value + ","
		}
		if got != want {
			t.Errorf("place %d gives %s, want %s", place, got, want)
		}
	}
	if value, _ := s.Variable(adminToken); value == "v" || os.Getenv("B") != "environment" {
		t.Error("the env file gave the admin token, or changed the environment")
	}
}

func TestAFolderThatIsReadWholeIsBounded(t *testing.T) {
	// Each link leads back to the folder, so the names multiply.
	looping := Source{Paths: Paths{Dir: folder(t, map[string]string{"a": "-> .", "b": "-> .", "c": "-> ."})}}
	if _, err := looping.All(); err == nil || !strings.Contains(err.Error(), "more than 1000 files") {
		t.Errorf("got %v", err)
	}
	files := map[string]string{}
	for i := range maxTotalSize/maxSecretSize + 1 {
		files[fmt.Sprint(i)] = strings.Repeat("x", maxSecretSize)
	}
	large := Source{Paths: Paths{Dir: folder(t, files)}}
	if _, err := large.All(); err == nil || !strings.Contains(err.Error(), "together") {
		t.Errorf("got %v", err)
	}
}

func TestAnEnvFileKeepsAPasswordAsItIsWritten(t *testing.T) {
	got, err := parseEnv(strings.Join([]string{
		"# don't edit", "", "A=pa$$W0RD${A}$(x)", `export B = "x$A \"q\""  # note`, `C='a\n$A\\'`, "D=a#b # note", "E= # unset",
		`F="one`, `two\nthree\\"`, `G=a\\b\"`, "H=",
	}, "\r\n"))
	want := map[string]string{
		"A": "pa$$W0RD${A}$(x)", "B": `x$A "q"`, "C": `a\n$A\\`, "D": "a#b", "E": "", "F": "one\ntwo\nthree\\", "G": `a\\b\"`, "H": "",
	}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestABadEnvFileIsRefusedByLineAndNeverQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"A=1\nhunter2": "line 2 is not", "A=1\n\nB-C=hunter2\n": "line 3 is not", "=hunter2": "line 1 is not",
		"A=1\nB=\"hunter2\nC=3": "quote in line 2", "A='x'hunter2": "line 1 is not", "A=hunter2\x00": "not text",
	} {
		_, err := parseEnv(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
