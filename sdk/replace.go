package sdk

import "slices"

// replacementProperty is the property of [ParamScope] that marks a replacement.
const replacementProperty = "replacement"

func isReplacementMark(p Property) bool {
	return p.Scope == ParamScope && p.Name == replacementProperty
}

// AsReplacement returns a copy of the record that is marked as an operator's correction of one that the
// same store holds. esb acknowledges that one next, so a store may take this one beyond its limits.
// A store that does not is only unable to have a message corrected while it is full.
func (r *Record) AsReplacement() *Record {
	marked := *r
	marked.Properties = append(slices.Clip(r.Properties), Property{Scope: ParamScope, Name: replacementProperty})
	return &marked
}

// CutReplacement returns the record without the mark of [Record.AsReplacement], and whether it had that.
func (r *Record) CutReplacement() (*Record, bool) {
	if !slices.ContainsFunc(r.Properties, isReplacementMark) {
		return r, false
	}
	plain := *r
	plain.Properties = slices.DeleteFunc(slices.Clone(r.Properties), isReplacementMark)
	return &plain, true
}
