package command

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-isatty"
	"github.com/urfave/cli/v2"
)

// withJSON adds the flag that [program.result] obeys.
func withJSON(flags ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{switchFlag("json", "print JSON")}, flags...)
}

func switchFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

// result prints a command's result: the value as JSON if that was asked for, or else what write makes of it.
func (p *program) result(c *cli.Context, value any, write func(*report)) error {
	var r report
	if c.Bool("json") {
		if err := r.json(value); err != nil {
			return err
		}
	} else {
		write(&r)
	}
	_, err := r.out.WriteTo(p.stdout)
	return err
}

// note prints a diagnostic. If standard error is gone there is nowhere to say so.
func (p *program) note(format string, args ...any) {
	_, _ = fmt.Fprintln(p.stderr, inertBlock(fmt.Sprintf(format, args...)))
}

// report is text for a terminal. Whatever is put in it is made inert.
type report struct{ out bytes.Buffer }

func (r *report) line(format string, args ...any) {
	r.out.WriteString(inert(fmt.Sprintf(format, args...)) + "\n")
}

func (r *report) block(text string) {
	r.out.WriteString(strings.TrimSuffix(inertBlock(text), "\n") + "\n")
}

// table aligns rows under a head, and leaves out the columns that are empty in all of them.
func (r *report) table(head []string, rows [][]string) {
	rows = append([][]string{head}, rows...)
	for column := len(head) - 1; column >= 0 && len(rows) > 1; column-- {
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "" }) {
			for i := range rows {
				rows[i] = slices.Delete(rows[i], column, column+1)
			}
		}
	}
	r.align("", rows)
}

// fields aligns pairs of a label and a value, and leaves out those with no value.
func (r *report) fields(indent string, pairs ...[]string) {
	r.align(indent, slices.DeleteFunc(pairs, func(pair []string) bool { return pair[1] == "" }))
}

func (r *report) align(indent string, rows [][]string) {
	var aligned bytes.Buffer
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = inert(cell)
		}
		_, _ = io.WriteString(w, indent+strings.Join(cells, "\t")+"\n") // A buffer does not fail.
	}
	_ = w.Flush()
	for line := range strings.Lines(aligned.String()) {
		r.out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
}

func (r *report) json(value any) error {
	e := json.NewEncoder(inertJSON{&r.out})
	e.SetIndent("", "  ")
	e.SetEscapeHTML(false)
	return e.Encode(value)
}

// inertJSON escapes the characters that JSON lets through and a terminal obeys. Each write must be whole values.
type inertJSON struct{ to io.Writer }

func (w inertJSON) Write(encoded []byte) (int, error) {
	var out bytes.Buffer
	for _, c := range string(encoded) {
		if c != '\n' && steersTerminal(c) {
			fmt.Fprintf(&out, `\u%04x`, c)
		} else {
			out.WriteRune(c)
		}
	}
	if _, err := out.WriteTo(w.to); err != nil {
		return 0, err
	}
	return len(encoded), nil
}

func steersTerminal(c rune) bool {
	return unicode.IsControl(c) || c > unicode.MaxLatin1 && unicode.In(c, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// inert spells out whatever could steer a terminal or start another line.
func inert(text string) string { return spellOut(text, "") }

// inertBlock is [inert] for a text whose lines and tabs are its own.
func inertBlock(text string) string { return spellOut(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

func spellOut(text, keep string) string {
	var b strings.Builder
	for len(text) > 0 {
		c, size := utf8.DecodeRuneInString(text)
		if c == utf8.RuneError && size == 1 || steersTerminal(c) && !strings.ContainsRune(keep, c) {
			b.WriteString(strings.Trim(fmt.Sprintf("%+q", text[:size]), `"`))
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

var plainWord = regexp.MustCompile(`^[\pL\pN_.,:/@%+-]+$`)

// shellWord quotes a text for a command that the user is to paste.
func shellWord(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case inert(text) == text:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return "$'" + inert(strings.NewReplacer(`\`, `\\`, "'", `\x27`).Replace(text)) + "'"
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && isatty.IsTerminal(f.Fd())
}

func when(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

// brief shortens a text for a table's cell.
func brief(text string) string {
	const width = 80
	if utf8.RuneCountInString(text) <= width {
		return text
	}
	return fmt.Sprintf("%.*s…", width-1, text)
}

// unlessZero is for a cell or a field that is left out when there is nothing to tell.
func unlessZero[N int | int64](n N) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
