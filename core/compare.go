package core

import (
	"slices"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/load"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
)

// Comparison is what other plugins would do to a configuration.
type Comparison struct {
	// Caused are the errors that it has only with the other plugins, and Already those that it has
	// with both. One of the latter may hide more.
	Caused, Already []Finding
	// Unset names the variables and secrets that this process lacks. They are no errors, but a
	// plugin is not shown parameters that need one.
	Unset []string
}

// Compare loads a configuration with the plugins as they are, and as they would be. It includes the
// deployments of dataDir, unless that is empty. It opens no port and no store.
func Compare(paths []string, dataDir string, secrets SecretPaths, before, after *host.Plugins) Comparison {
	var c Comparison
	var deployments load.Deployments
	if dataDir != "" {
		var err error
		deployments, err = load.ReadDeployments(dataDir)
		if err != nil {
			c.Already = append(c.Already, Finding{File: dataDir, Severity: config.Error, Code: sdk.Invalid, Message: err.Error()})
			deployments = load.Deployments{}
		}
	}
	errorsWith := func(plugins *host.Plugins) []Finding {
		report := new(config.Report)
		report.ExcuseUnset()
		findings := loadToCheck(paths, origin{plugins: plugins, deployments: deployments, secrets: secrets}, report).findings
		c.Unset = report.Excused()
		return errorsAmong(findings)
	}
	errs := errorsWith(after)
	if len(errs) == 0 {
		// The version that is being left may be one that hangs.
		return c
	}
	unset := c.Unset
	old := errorsWith(before)
	c.Unset = unset
	for _, group := range groupByPlace(errs) {
		// A new version may word an old error differently, so errors are told apart by place and number.
		earlier := slices.DeleteFunc(slices.Clone(old), func(f Finding) bool { return !samePlace(f, group[0]) })
		for _, f := range group {
			if len(group) <= len(earlier) || slices.Contains(earlier, f) {
				c.Already = append(c.Already, f)
			} else {
				c.Caused = append(c.Caused, f)
			}
		}
	}
	return c
}

// samePlace keeps a missing parameter, which has no place of its own, apart from its artifact's other errors.
func samePlace(a, b Finding) bool {
	return a.File == b.File && a.Line == b.Line && a.Column == b.Column && a.MissingParameter == b.MissingParameter
}

func groupByPlace(findings []Finding) [][]Finding {
	var groups [][]Finding
	for _, f := range findings {
		i := slices.IndexFunc(groups, func(group []Finding) bool { return samePlace(group[0], f) })
		if i < 0 {
			groups = append(groups, []Finding{f})
		} else {
			groups[i] = append(groups[i], f)
		}
	}
	return groups
}
