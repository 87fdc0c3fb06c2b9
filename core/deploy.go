package core

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/load"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

// This file has the changes of configuration that come through the admin API.

func (r *Runner) reloadForOperator() (adminapi.Reload, error) {
	findings, err := r.Reload()
	if err != nil {
		return adminapi.Reload{}, refusal(http.StatusBadRequest, err)
	}
	return adminapi.Reload{Summary: r.look().Summary(), Findings: apiFindings(findings, func(Finding) bool { return true })}, nil
}

func (r *Runner) deploy(_ context.Context, name string, content []byte) (adminapi.Deployment, error) {
	var out adminapi.Deployment
	add := func(d load.Deployments) (load.Deployments, error) { return d.Adding(name, content) }
	err := r.amend(add, func(next *Config, findings []Finding) error {
		for _, a := range next.artifacts {
			if slices.Contains(next.added, load.ArtifactID{Kind: a.Kind, Name: a.Name}) {
				out.Artifacts = append(out.Artifacts, a)
			}
		}
		if out.Artifacts == nil {
			return errNoArtifact
		}
		out.Findings = apiFindings(findings, func(f Finding) bool {
			return slices.ContainsFunc(out.Artifacts, func(a adminapi.Artifact) bool { return a.File == f.File })
		})
		return nil
	})
	return out, refusal(http.StatusBadRequest, err)
}

var errNoArtifact = errors.New("it holds no artifact")

func (r *Runner) undeploy(ctx context.Context, a adminapi.Artifact) (adminapi.Deployment, error) {
	out := adminapi.Deployment{Artifacts: []adminapi.Artifact{a}}
	var keeper sdk.StateKeeper
	var isProcessor bool
	remove := func(d load.Deployments) (load.Deployments, error) {
		return d.Removing(load.ArtifactID{Kind: a.Kind, Name: a.Name}), nil
	}
	err := r.amend(remove, func(next *Config, findings []Finding) error {
		out.Findings = apiFindings(findings, func(f Finding) bool { return f.Undefined == a.Name })
		p := r.processors[a.Name]
		isProcessor = p != nil && !next.set.HasProcessor(a.Name)
		if isProcessor {
			keeper = r.stateKeeper(p.shown.Store)
		}
		return nil
	})
	if err != nil || !isProcessor {
		return out, refusal(http.StatusConflict, err)
	}
	err = r.states.Forget(a.Name)
	if keeper != nil {
		err = errors.Join(err, keeper.SaveState(ctx, a.Name, nil))
	}
	if err != nil {
		err = admin.Refuse(http.StatusServiceUnavailable, nil, "%q is undeployed, but its state was not cleared, so activate it after the next deployment: %v", a.Name, err)
	}
	return out, err
}

// amend runs the files as they were last loaded, with one more change to the deployments, or else
// changes nothing. Accept sees the configuration before it runs.
func (r *Runner) amend(change func(load.Deployments) (load.Deployments, error), accept func(*Config, []Finding) error) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	before := r.current.origin
	err := r.replace(func(next *generation) (err error) {
		from := before
		from.plugins = next.plugins
		from.deployments, err = change(from.deployments)
		if err != nil {
			return err
		}
		if err := from.deployments.Verify(); err != nil {
			return err
		}
		report := new(config.Report)
		loaded := from.build(r.running, report, report.Restore(from.snapshot), next.held)
		if r.running.Err() != nil {
			return errStopping
		}
		next.Config = loaded.config
		if next.Config == nil {
			return InvalidError{loaded.findings}
		}
		if err := accept(next.Config, loaded.findings); err != nil {
			return err
		}
		// Saved first, since what runs may accept messages, and must be there after a crash.
		return next.deployments.Record()
	})
	if err != nil && !errors.Is(err, errStopping) {
		// The running generation's are those from before, unless the switch was made.
		err = errors.Join(err, r.current.deployments.Save())
	}
	return err
}

// refusal words the error of a change for the API. Invalid is the status for a configuration with errors.
func refusal(invalid int, err error) error {
	withErrors, hasErrors := errors.AsType[InvalidError](err)
	switch {
	case err == nil:
		return nil
	case hasErrors:
		errs := errorsAmong(withErrors.Findings)
		return admin.Refuse(invalid, apiFindings(errs, func(Finding) bool { return true }),
			"nothing was changed, since the configuration would have errors; the first: %s", errs[0])
	case errors.Is(err, errNoArtifact):
		return admin.Refuse(http.StatusBadRequest, nil, "%v", err)
	case errors.Is(err, errStopping):
		return admin.Refuse(http.StatusServiceUnavailable, nil, "%v", err)
	}
	return admin.Refuse(http.StatusConflict, nil, "nothing was changed: %s", credential.Mask(err.Error()))
}

func apiFindings(findings []Finding, wanted func(Finding) bool) []adminapi.Finding {
	list := []adminapi.Finding{}
	for _, f := range findings {
		if wanted(f) {
			list = append(list, adminapi.Finding{File: f.File, Line: f.Line, Column: f.Column, Severity: f.Severity, Code: f.Code, Message: f.Message})
		}
	}
	return list
}
