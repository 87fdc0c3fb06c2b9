package core

import (
	"context"
	"maps"
	"slices"

	"github.com/esb/esb/core/internal/secrets"
	"github.com/esb/esb/core/internal/tracing"
)

// variableReader returns a function that looks in --env-file, and then in the environment.
func (s Settings) variableReader() (func(name string) string, error) {
	source := &secrets.Source{Paths: s.Secrets}
	err := source.ReadEnvFile()
	return func(name string) string {
		value, _ := source.Variable(name)
		return value
	}, err
}

// openTracing sets the tracer if the OTEL_ variables ask for one.
func (r *Runner) openTracing(ctx context.Context) error {
	lookUp, err := r.settings.variableReader()
	if err != nil {
		return badSetting("--env-file: %w", err)
	}
	r.tracingVariables = map[string]string{}
	settings := tracing.ReadSettings(func(name string) string {
		r.tracingVariables[name] = lookUp(name)
		return r.tracingVariables[name]
	}, r.logger)
	if settings == nil {
		return nil
	}
	r.tracer, err = tracing.Open(ctx, settings, r.logger)
	if err != nil {
		return badSetting("the OTEL_ variables: %w", err)
	}
	r.logger.Info("tracing", "collector", settings.Collector())
	return nil
}

// warnOfTracingChanges is for a reload, which reads --env-file again but leaves the tracer as it is.
func (r *Runner) warnOfTracingChanges() {
	lookUp, err := r.settings.variableReader()
	if err != nil {
		return // The next load says what is wrong.
	}
	for _, name := range slices.Sorted(maps.Keys(r.tracingVariables)) {
		if lookUp(name) != r.tracingVariables[name] {
			r.logger.Warn("a variable has changed, but tracing reads it only at the start; restart esb", "variable", name)
		}
	}
}
