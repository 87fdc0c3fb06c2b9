package command

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/core"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/test/need"
)

func commands() []*cli.Command { return (&program{}).app().Commands }

func TestFlagsWorkAnywhere(t *testing.T) {
	for given, want := range map[string]string{
		"store show orders --admin a:1 id --json": "esb store show --admin=a:1 --json -- orders id",
		"--data=d store -json ls":                 "esb store ls --data=d --json --",
		"store browse --data store ls":            "esb store browse --data=store -- ls",
		"store browse --json -- --data":           "esb store browse --json -- --data",
		"store show a --body id":                  "esb store show --body -- a id",
		"store replay a --body - id":              "esb store replay --body=- -- a id",
		"--to b store move a":                     "esb store move --to=b -- a",
		"store rm a 1 --yes 2 3":                  "esb store rm --yes -- a 1 2 3",
		"store browse help":                       "esb store browse -- help",
		"store browse orders -h":                  "esb store browse --help",
		"help store browse":                       "esb store browse --help",
		"--version":                               "esb version --",
	} {
		if got, err := arrange(commands(), strings.Fields(given)); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, %v", given, got, err)
		}
	}
}

func TestEveryCommandHasExamplesThatParseAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	var visit func(path []string, subcommands []*cli.Command)
	visit = func(path []string, subcommands []*cli.Command) {
		var help strings.Builder
		code := Run(append(slices.Clone(path), "--help"), &help, io.Discard, nil)
		_, examples, _ := strings.Cut(help.String(), "Example:\n")
		examples, _, _ = strings.Cut(examples, "\n\n")
		if code != 0 || examples == "" {
			t.Errorf("esb %v --help: exit %d, and no example in\n%s", path, code, &help)
		}
		for example := range strings.Lines(examples) {
			example, _, _ = strings.Cut(example, ">")
			if _, err := arrange(commands(), strings.Fields(example)[1:]); err != nil {
				t.Errorf("%s: %v", example, err)
			}
		}
		if name := "`esb " + strings.Join(path, " "); !strings.Contains(string(manual), name) {
			t.Errorf("the manual lacks %s`", name)
		}
		for _, c := range subcommands {
			visit(append(slices.Clone(path), c.Name), c.Subcommands)
		}
	}
	visit(nil, commands())
	for _, s := range serverSettings {
		if row := strings.TrimSuffix(fmt.Sprintf("`%s` | `%s`", s.variable(), s.fallback), " ``"); !strings.Contains(string(manual), row) {
			t.Errorf("the manual lacks %s", row)
		}
	}
}

// settingsOf returns what `esb start` would run with.
func settingsOf(t *testing.T, args ...string) (got settings, err error) {
	t.Helper()
	app := (&program{}).app()
	app.Command("start").Action = action(func(_ *cli.Context, s settings) error {
		got = s
		return nil
	})
	if args, err = arrange(app.Commands, append([]string{"start"}, args...)); err == nil {
		err = app.Run(args)
	}
	return got, err
}

// withSettingsFile moves to a new folder that holds etc/esb.toml, and unsets the caller's variables.
func withSettingsFile(t *testing.T, content string) {
	t.Helper()
	for _, s := range serverSettings {
		t.Setenv(s.variable(), "")
	}
	t.Setenv("ESB_SETTINGS", filepath.Join("etc", "esb.toml"))
	t.Chdir(t.TempDir())
	if err := os.Mkdir("etc", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile("etc/esb.toml", []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	withSettingsFile(t, `
		http = "file:1"
		https = "file:2"
		admin = "file:3"
		config = "file.xml"
		tls-cert = "cert.pem"
		tls-key = "/keys/key.pem"
		max-body = 1000`)
	t.Setenv("ESB_HTTP", "variable:1")
	t.Setenv("ESB_HTTPS", " variable:2\r")
	t.Setenv("ESB_CONFIG", "a,b.xml:c")
	t.Setenv("ESB_ALLOW_DESTINATION", "a:80, b")
	t.Setenv("ESB_ADMIN_TOKEN", "token\n")
	s, err := settingsOf(t, "--http", "flag:1", "--ca-file", "ca.pem")
	if err != nil {
		t.Fatal(err)
	}
	got, err := (&program{}).coreSettings(s)
	got.Logger, got.Report, got.LostLogLines, got.Plugins = nil, nil, nil, host.Options{}
	want := core.Settings{
		Config: []string{"a,b.xml", "c"},
		Data:   ".esb/data", HTTP: "flag:1", HTTPS: "variable:2", Admin: "file:3", TLSCert: "etc/cert.pem", TLSKey: "/keys/key.pem",
		CAFile: "ca.pem", AdminToken: "token", MaxBody: 1000, AllowDestinations: []string{"a:80", "b"},
		TrackFor: 7 * 24 * time.Hour, TrackSize: 1 << 30,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}

	s, err = settingsOf(t, "--config", "x,y.xml", "--config=z:1")
	if err != nil || !slices.Equal(s.list(configPaths), []string{"x,y.xml", "z:1"}) {
		t.Errorf("got %q, %v", s.list(configPaths), err)
	}
}

func TestASettingsFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "max-body = \"1MiB\"\nconfig = [\"é.xml\", \"b\"]\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, content := range map[string]string{
		"clean":        clean,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":       string(wide),
		"loosely":      strings.NewReplacer("max-body", " MAX_BODY", "1MiB", " 1MiB ").Replace(clean),
	} {
		t.Run(name, func(t *testing.T) {
			withSettingsFile(t, content)
			s, err := settingsOf(t)
			if err != nil || s.text(maxBody) != "1MiB" || !slices.Equal(s.list(configPaths), []string{"etc/é.xml", "etc/b"}) {
				t.Errorf("got %q and %q, %v", s.text(maxBody), s.list(configPaths), err)
			}
		})
	}
}

func TestABadSettingsFileSaysWhatToChange(t *testing.T) {
	for content, want := range map[string]string{
		"htp = 'a'\nlog-levl = 'b'":            `no setting "htp"; did you mean "http"?` + "\n" + `etc/esb.toml: no setting "log-levl"; did you mean "log-level"?`,
		"[server]\nhttp = 'a'":                 `no setting "server"`,
		"\nhttp: 8280":                         "etc/esb.toml:2:5: ",
		"http = ['a', 'b']":                    "http takes one text in quotes",
		"config = [true]":                      "or a list of them",
		"data = 'a'\nDATA = 'b'":               "data is set twice",
		"admin_token = 'x'":                    "set ESB_ADMIN_TOKEN",
		"data = 'caf\xe9'":                     "UTF-8",
		"max-body = 'much'":                    `max-body in etc/esb.toml is "much"`,
		strings.Repeat("#", maxSettingsFile+1): "larger than",
	} {
		withSettingsFile(t, content)
		s, err := settingsOf(t)
		if err == nil {
			_, err = (&program{}).coreSettings(s)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", content, err, want)
		}
	}
}

func TestAPrintedCommandKeepsItsWordsInAShell(t *testing.T) {
	need.Tool(t, "to read the words back", "bash", "--version")
	for _, text := range []string{"orders.failed", "a b", "it's $HOME; `true` \\", "\x1b[2Ja'b\\n\n\xff"} {
		word := shellWord(text)
		if got, err := exec.Command("bash", "-c", "printf %s "+word).Output(); err != nil || string(got) != text || inert(word) != word {
			t.Errorf("%q as %q became %q, %v", text, word, got, err)
		}
	}
}

func TestVersionTellsTheCommit(t *testing.T) {
	var r report
	versionOf(&debug.BuildInfo{
		GoVersion: "go1.26.0",
		Main:      debug.Module{Version: "v1.2.3"},
		Settings:  []debug.BuildSetting{{Key: "vcs.revision", Value: "abc"}, {Key: "vcs.modified", Value: "true"}},
	}).write(&r)
	if got := r.out.String(); !strings.HasPrefix(got, "esb v1.2.3, commit abc with changes, go1.26.0 ") {
		t.Error(got)
	}
}

func FuzzOutputCannotSteerATerminal(f *testing.F) {
	for _, seed := range []string{"", "plain é", "\x1b]0;title\a", "a\rb\r\nc\td", "\u009b2J\x7f", "\x9b\xff", "\u202eevil\u2028"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var lines, block, encoded report
		lines.line("%s", text)
		lines.table([]string{"A", "B"}, [][]string{{text, "b"}})
		block.block(text)
		var decoded string
		if encoded.json(text) != nil || json.Unmarshal(encoded.out.Bytes(), &decoded) != nil || utf8.ValidString(text) && decoded != text {
			t.Errorf("JSON changed %q to %q", text, decoded)
		}
		if strings.Count(lines.out.String(), "\n") != 3 {
			t.Errorf("the text made lines of its own: %q", &lines.out)
		}
		all := lines.out.String() + block.out.String() + encoded.out.String()
		if !utf8.ValidString(all) || strings.ContainsAny(all, "\x00\a\b\v\f\r\x0e\x1b\x7f\u0085\u009b\u009d\u202e\u2028\u2066") {
			t.Errorf("%q", all)
		}
	})
}

func FuzzArrangingIsStable(f *testing.F) {
	for _, seed := range []string{"store show a --admin b c", "--config=a start --config -x", "plugin rm -- --", "help -", "---json= version", "--body store replay a"} {
		f.Add(seed)
	}
	all := commands()
	f.Fuzz(func(t *testing.T, line string) {
		once, err := arrange(all, strings.Split(line, " "))
		if err != nil {
			return
		}
		if twice, err := arrange(all, once[1:]); err != nil || !slices.Equal(once, twice) {
			t.Errorf("%q became %q, %v", once, twice, err)
		}
	})
}
