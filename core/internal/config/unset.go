package config

import (
	"slices"

	"github.com/esb/esb/sdk"
)

// standIn takes the place of a value that is excused. It is not empty and is a number, so that the
// value's neighbours are judged as they would be beside the real one.
const standIn = "1"

// ExcuseUnset makes a missing variable or secret no finding, for a load that happens away from the
// server's environment. Its result must never run.
func (r *Report) ExcuseUnset() { r.standIns = map[Pos]bool{} }

// Excused lists the variables and secrets that were missing, and not reported.
func (r *Report) Excused() []string { return slices.Compact(slices.Sorted(slices.Values(r.excused))) }

// Unset reports that a variable or a secret has no value, unless those are excused.
func (p Pos) Unset(name, format string, args ...any) {
	r := p.file.report
	if r.standIns == nil {
		p.Report(sdk.Unresolved, format, args...)
		return
	}
	r.excused = append(r.excused, name)
}

// withoutValue returns what stands for a value that could not be had. If that is excused, so is all
// that a builder then finds wrong with it.
func (v Value) withoutValue() Value {
	v.Raw = ""
	if standIns := v.file.report.standIns; standIns != nil {
		standIns[v.Pos] = true
		v.Raw = standIn
	}
	return v
}

// MissingParameter reports that a parameter which a plugin requires was not given.
func (p Pos) MissingParameter(message string) {
	f := newFinding(Error, sdk.Invalid, "%s", []any{message})
	f.MissingParameter = true
	p.record(f)
}
