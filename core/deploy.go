package core

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/deployed"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/plugins"
	"github.com/esb/esb/sdk"
)

func (s *Server) config() *Config {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.current.Config
}

func (s *Server) deploy(ctx context.Context, name string, content []byte) (out adminapi.Deployment, err error) {
	err = s.amend(ctx, http.StatusBadRequest, func(c deployed.Changes) (deployed.Changes, error) { return c.Adding(name, content) },
		func(next *Config, findings []Finding) error {
			out = adminapi.Deployment{Findings: []adminapi.Finding{}}
			for _, a := range next.artifacts {
				if slices.Contains(next.added, deployed.ID{Kind: a.Kind, Name: a.Name}) {
					out.Artifacts = append(out.Artifacts, a)
				}
			}
			if out.Artifacts == nil {
				return admin.Refuse(http.StatusBadRequest, nil, "it holds no artifact")
			}
			for _, f := range findings {
				if slices.ContainsFunc(out.Artifacts, func(a adminapi.Artifact) bool { return a.File == f.File }) {
					out.Findings = append(out.Findings, apiFinding(f))
				}
			}
			return nil
		})
	return out, err
}

func (s *Server) undeploy(ctx context.Context, a adminapi.Artifact) (adminapi.Deployment, error) {
	out := adminapi.Deployment{Artifacts: []adminapi.Artifact{a}, Findings: []adminapi.Finding{}}
	var keeper sdk.StateKeeper
	var isProcessor bool
	err := s.amend(ctx, http.StatusConflict, func(c deployed.Changes) (deployed.Changes, error) {
		return c.Removing(deployed.ID{Kind: a.Kind, Name: a.Name}), nil
	}, func(next *Config, findings []Finding) error {
		for _, f := range findings {
			if f.Undefined == a.Name {
				out.Findings = append(out.Findings, apiFinding(f))
			}
		}
		s.mu.RLock()
		defer s.mu.RUnlock()
		p := s.processors[a.Name]
		if isProcessor = p != nil && !next.set.HasProcessor(a.Name); isProcessor {
			keeper = s.stateKeeper(p.Store)
		}
		return nil
	})
	if err != nil || !isProcessor {
		return out, err
	}
	if err = s.states.Forget(a.Name); keeper != nil {
		err = errors.Join(err, keeper.SaveState(ctx, a.Name, nil))
	}
	if err != nil {
		err = admin.Refuse(http.StatusServiceUnavailable, nil, "%q is undeployed, but its state was not cleared, so activate it after the next deployment: %v", a.Name, err)
	}
	return out, err
}

// amend runs the configuration with one more change, or else changes nothing. Invalid is the status
// of a change that leaves errors.
func (s *Server) amend(ctx context.Context, invalid int, change func(deployed.Changes) (deployed.Changes, error), accept func(*Config, []Finding) error) error {
	s.amending.Lock()
	defer s.amending.Unlock()
	withPlugins := s.settings.WithPlugins
	if withPlugins == nil {
		withPlugins = func(use func(*plugins.Host) (<-chan struct{}, error)) error {
			_, err := use(s.config().host)
			return err
		}
	}
	return withPlugins(func(host *plugins.Host) (retired <-chan struct{}, err error) {
		from := s.config().origin
		if s.operating.Err() != nil {
			return nil, admin.Refuse(http.StatusServiceUnavailable, nil, "the server is stopping")
		}
		if !from.changes.Kept() {
			return nil, admin.Refuse(http.StatusNotImplemented, nil, "this server takes no deployments")
		}
		defer func(before deployed.Changes) {
			if err != nil {
				err = errors.Join(err, before.Save())
			}
		}(from.changes)
		if from.changes, err = change(from.changes); err != nil {
			return nil, err
		}
		if err := from.changes.Verify(); err != nil {
			return nil, admin.Refuse(http.StatusConflict, nil, "nothing was changed: %v", err)
		}
		report := new(config.Report)
		from.host = host
		next, findings := from.build(report, report.Restore(from.snapshot))
		if next == nil {
			return nil, refuseInvalid(invalid, findings)
		}
		if err := accept(next, findings); err != nil {
			return nil, err
		}
		// Saved first, since what runs may accept messages, and must be there after a crash.
		if err := next.changes.Record(); err != nil {
			return nil, err
		}
		if retired, err = s.Reload(ctx, next); err != nil {
			return nil, admin.Refuse(http.StatusConflict, nil, "nothing was changed: %v", err)
		}
		return retired, nil
	})
}

// refuseInvalid refuses a change for the errors among its findings, of which there is at least one.
func refuseInvalid(status int, findings []Finding) error {
	findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Severity != config.Error })
	var errs []adminapi.Finding
	for _, f := range findings {
		errs = append(errs, apiFinding(f))
	}
	return admin.Refuse(status, errs, "nothing was changed, since the configuration would have errors; the first: %s", findings[0])
}

func apiFinding(f Finding) adminapi.Finding {
	return adminapi.Finding{File: f.File, Line: f.Line, Column: f.Column, Severity: f.Severity, Code: f.Code, Message: f.Message}
}
