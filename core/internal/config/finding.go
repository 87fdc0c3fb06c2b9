// Package config reads Synapse XML into elements that know where they stand, and collects findings.
// It knows no artifact: builders ask an element for what they honour, and [Report.Finish] reports
// all that nobody asked for, so nothing is skipped silently.
package config

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/esb/esb/core/internal/secrets"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

// Finding is a problem in a configuration.
type Finding struct {
	File string `json:"file"`
	// Line and Column count from 1. They are 0 where the whole file is meant.
	Line   int `json:"line"`
	Column int `json:"column"`
	// Severity is "error", which stops esb from starting, or "warning".
	Severity string   `json:"severity"`
	Code     sdk.Code `json:"code"`
	Message  string   `json:"message"`
	// Summary is the message less what differs from one artifact to the next. Findings with the
	// same summary have the same cause.
	Summary string `json:"-"`
	// Undefined is the name, if the finding is that no artifact has it.
	Undefined string `json:"-"`
	// MissingParameter is set if the finding is that a required parameter was not given.
	MissingParameter bool `json:"-"`
}

// The severities.
const (
	Error   = "error"
	Warning = "warning"
)

// String is the finding on one line, as compilers write it.
func (f Finding) String() string {
	where := f.File
	if f.Line > 0 {
		where = fmt.Sprintf("%s:%d:%d", f.File, f.Line, f.Column)
	}
	var line strings.Builder
	for _, r := range fmt.Sprintf("%s: %s: %s [%s]", where, f.Severity, f.Message, f.Code) {
		if unicode.IsControl(r) {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			line.WriteRune(r)
		}
	}
	return line.String()
}

// maxFindings bounds the work on a file that is wrong throughout.
const maxFindings = 5000

// Report collects the findings of one load.
type Report struct {
	findings []Finding
	roots    []*Element
	located  []string
	failed   bool
	// injected has what $SYSTEM: or $FILE: gave at each place.
	injected map[Pos]string
	// dependencies has the secrets and the variables that are read at each place.
	dependencies map[Pos][]string
	source       *secrets.Source
	// resources and resourceBytes measure the registry.
	resources, resourceBytes int
	// standIns is nil unless missing values are excused. Then it has their places, and excused their names.
	standIns map[Pos]bool
	excused  []string
}

// Add records a finding about a whole file.
func (r *Report) Add(file, severity string, code sdk.Code, format string, args ...any) {
	Pos{file: &File{Path: file, report: r}, offset: -1}.add(severity, code, format, args)
}

// Located lists the places at which [Pos.Locate] has looked for a file, whether there was one or not.
func (r *Report) Located() []string { return slices.Compact(slices.Sorted(slices.Values(r.located))) }

// Failed reports whether any finding is an error.
func (r *Report) Failed() bool { return r.failed }

// Finish reports what no builder asked for, and returns all findings in the order of the files.
func (r *Report) Finish() []Finding {
	clear(r.standIns)
	for _, root := range r.roots {
		root.reportUnread()
	}
	if len(r.findings) == maxFindings {
		last := &r.findings[maxFindings-1]
		last.Message += fmt.Sprintf(" (findings after the first %d are not shown)", maxFindings)
	}
	// Only now are all of the load's secrets known.
	for i, f := range r.findings {
		r.findings[i].Message = credential.MaskSecrets(f.Message)
		r.findings[i].Summary = credential.MaskSecrets(f.Summary)
	}
	slices.SortStableFunc(r.findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return slices.Compact(r.findings)
}

// Pos is a place in a file, where findings can be reported.
type Pos struct {
	file   *File
	offset int
}

// Report records a finding: a warning if its code is ignored or risk, and otherwise an error.
func (p Pos) Report(code sdk.Code, format string, args ...any) {
	severity := Error
	if code == sdk.Ignored || code == sdk.Risk {
		severity = Warning
	}
	p.add(severity, code, format, args)
}

// Invalid reports an error in what was written.
func (p Pos) Invalid(format string, args ...any) { p.add(Error, sdk.Invalid, format, args) }

// Unsupported refuses something that Synapse has and esb lacks.
func (p Pos) Unsupported(format string, args ...any) { p.add(Error, sdk.Unsupported, format, args) }

// Warn records a warning with any code.
func (p Pos) Warn(code sdk.Code, format string, args ...any) { p.add(Warning, code, format, args) }

// IsZero reports whether the place is in no file.
func (p Pos) IsZero() bool { return p.file == nil }

// File is the file that the place is in.
func (p Pos) File() *File { return p.file }

// String is file:line:column.
func (p Pos) String() string {
	if p.file == nil {
		return "built in"
	}
	line, column := p.lineAndColumn()
	return fmt.Sprintf("%s:%d:%d", p.file.Path, line, column)
}

// Undefined reports a name that no artifact has, as an [Error] or a [Warning].
func (p Pos) Undefined(severity, name, format string, args ...any) {
	f := newFinding(severity, sdk.Unresolved, format, args)
	f.Undefined = name
	p.record(f)
}

func (p Pos) add(severity string, code sdk.Code, format string, args []any) {
	p.record(newFinding(severity, code, format, args))
}

func newFinding(severity string, code sdk.Code, format string, args []any) Finding {
	return Finding{Severity: severity, Code: code, Message: fmt.Sprintf(format, args...), Summary: summarize(code, format, args)}
}

func (p Pos) record(f Finding) {
	r := p.file.report
	if r.standIns[p] {
		return
	}
	first := f.Severity == Error && !r.failed
	r.failed = r.failed || first
	if len(r.findings) == maxFindings {
		if !first {
			return
		}
		r.findings = r.findings[:maxFindings-1]
	}
	f.File = p.file.Path
	f.Line, f.Column = p.lineAndColumn()
	r.findings = append(r.findings, f)
}

func (p Pos) lineAndColumn() (line, column int) {
	if p.offset < 0 {
		return 0, 0
	}
	line = sort.SearchInts(p.file.lines, p.offset+1)
	return line, utf8.RuneCount(p.file.text[p.file.lines[line-1]:p.offset]) + 1
}

func lineStarts(text []byte) []int {
	starts, offset := []int{0}, 0
	for line := range bytes.Lines(text) {
		if offset += len(line); bytes.HasSuffix(line, []byte("\n")) {
			starts = append(starts, offset)
		}
	}
	return starts
}
