package sdk

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/internal/units"
)

// Param declares one parameter of a plugin.
type Param struct {
	// Name may end in ".*", and then stands for all the names that start as it does.
	Name string `json:"name"`
	// Aliases are other spellings with the same meaning.
	Aliases []string `json:"aliases,omitempty"`
	// Type is [String] if empty.
	Type     Type   `json:"type,omitempty"`
	Default  string `json:"default,omitempty"`
	Help     string `json:"help,omitempty"`
	Required bool   `json:"required,omitempty"`
	// Secret values stay out of logs, findings and the admin API.
	Secret bool `json:"secret,omitempty"`
	// Ignored parameters are accepted with a warning, which quotes Help as the reason.
	Ignored bool `json:"ignored,omitempty"`
}

// Type is the form that a parameter's value must have.
type Type string

// The types of parameter.
const (
	String Type = "string"
	Int    Type = "int"
	// Bool is true or false, in any letter case.
	Bool Type = "bool"
	// Duration is milliseconds, or a number with a unit such as 30s. It is never negative.
	Duration Type = "duration"
	// Size is bytes, or a number with a unit such as 256MiB.
	Size Type = "size"
	// EndpointName, SequenceName and StoreName must name an artifact of the configuration.
	EndpointName Type = "endpoint"
	SequenceName Type = "sequence"
	StoreName    Type = "store"
	// Path may name a file. If esb finds one, from the configuration's folder or else the working
	// directory, the value becomes its absolute path, and a reload notices when the file changes.
	Path Type = "path"
	// Expression is XPath or json-eval(…), for a store. esb evaluates it on each message that it
	// appends, and gives the result as a property of [ParamScope] with the parameter's name.
	Expression Type = "expression"
)

// Params holds the values of declared parameters, checked against their types, under their
// declared names and with defaults filled in. A parameter with no value is absent, and reads as zero.
type Params map[string]string

// Int returns a parameter of type [Int].
func (p Params) Int(name string) int {
	n, _ := strconv.Atoi(p[name])
	return n
}

// Bool returns a parameter of type [Bool].
func (p Params) Bool(name string) bool { return strings.EqualFold(p[name], "true") }

// Duration returns a parameter of type [Duration].
func (p Params) Duration(name string) time.Duration {
	d, _ := units.ParseDuration(p[name])
	return d
}

// Size returns a parameter of type [Size], in bytes.
func (p Params) Size(name string) int64 {
	n, _ := units.ParseSize(p[name])
	return n
}

// Resolve turns parameters as a user wrote them into [Params]. Names match in any letter case, and
// an empty value counts as none. A finding's Param is the name as it was written.
func (d Description) Resolve(given map[string]string) (Params, []Finding) {
	params, written := Params{}, map[string]string{}
	var findings []Finding
	report := func(name string, code Code, format string, args ...any) {
		findings = append(findings, Finding{Param: name, Code: code, Message: fmt.Sprintf(format, args...)})
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		value := strings.TrimSpace(given[name])
		p, declared := d.Param(name)
		switch {
		case !declared:
			report(name, Ignored, "%s has no parameter %q, so it has no effect%s", d.Name, name, near.Hint(name, d.paramNames()))
		case value == "":
		case p.Ignored:
			report(name, Ignored, "parameter %q has no effect: %s", name, p.Help)
		case written[p.Name] != "" && params[p.Name] != value:
			report(name, Invalid, "parameters %q and %q mean the same but differ; remove one", written[p.Name], name)
		default:
			written[p.Name] = name
			if err := p.Type.check(value); err == nil {
				params[p.Name] = value
			} else if p.Secret {
				report(name, Invalid, "parameter %q is not a valid %s", name, p.Type)
			} else {
				report(name, Invalid, "parameter %q is %q: %v", name, value, err)
			}
		}
	}
	for _, p := range d.Params {
		switch {
		case written[p.Name] != "":
		case p.Required:
			report("", Invalid, "%s needs the parameter %q: %s", d.Name, p.Name, p.Help)
		case p.Default != "":
			params[p.Name] = p.Default
		}
	}
	return params, findings
}

// Param returns the declaration that a name or an alias refers to, in any letter case. If
// that stands for many names, the result has the one that was asked for.
func (d Description) Param(name string) (Param, bool) {
	same := func(s string) bool { return strings.EqualFold(s, name) }
	for _, p := range d.Params {
		if same(p.Name) || slices.ContainsFunc(p.Aliases, same) {
			return p, true
		}
	}
	for _, p := range d.Params {
		if prefix := strings.TrimSuffix(p.Name, "*"); strings.HasSuffix(p.Name, ".*") && len(name) > len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) {
			p.Name = prefix + name[len(prefix):]
			return p, true
		}
	}
	return Param{}, false
}

func (d Description) paramNames() []string {
	var names []string
	for _, p := range d.Params {
		names = append(append(names, p.Name), p.Aliases...)
	}
	return names
}

func (t Type) check(value string) (err error) {
	switch t {
	case Int:
		if _, err := strconv.Atoi(value); err != nil {
			return errors.New("write a whole number")
		}
	case Bool:
		if !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false") {
			return errors.New("write true or false")
		}
	case Duration:
		_, err = units.ParseDuration(value)
	case Size:
		_, err = units.ParseSize(value)
	}
	return err
}
