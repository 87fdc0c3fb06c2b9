package endpoint

import (
	"context"
	"fmt"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

// maxInstances bounds the work on templates that use each other.
const maxInstances = 20_000

// Templates is the endpoint templates of a configuration. Each use is built anew, with its values.
type Templates struct {
	byName           map[string]*template
	depth, instances int
}

type template struct {
	endpoint   *config.Element
	parameters []flow.Parameter
}

// Add keeps a template's <endpoint> under some names.
func (t *Templates) Add(endpoint *config.Element, parameters []flow.Parameter, names ...string) {
	if t.byName == nil {
		t.byName = map[string]*template{}
	}
	endpoint.Skip()
	for _, name := range names {
		t.byName[name] = &template{endpoint, parameters}
	}
}

func (b Builder) instantiate(name config.Value, e *config.Element) flow.Endpoint {
	values := map[string]string{"name": e.Attr("name").Trimmed()}
	if uri := e.Attr("uri"); uri.Set {
		values["uri"] = uri.Raw
	}
	for _, p := range e.Children("parameter") {
		values[p.Need("name").Trimmed()] = p.Attr("value").Raw
	}
	all := b.Templates
	t := all.byName[b.Names.Refer(flow.KindTemplate, name)]
	if t == nil {
		return missingTemplate(name.Trimmed())
	}
	for _, p := range t.parameters {
		if _, given := values[p.Name]; !given && p.Default != nil {
			values[p.Name] = *p.Default
		} else if !given && p.Mandatory {
			e.Invalid("the template %q needs the parameter %q", name.Trimmed(), p.Name)
		} else if !given && p.Name != "uri" {
			e.Report(sdk.Ignored, "the template %q has the parameter %q, which is given no value, so $%[2]s stays as it is", name.Trimmed(), p.Name)
		}
	}
	if all.instances++; all.depth == maxReferences || all.instances > maxInstances {
		name.Invalid("endpoint templates use each other without end, or more than %d times", maxInstances)
		return nil
	}
	all.depth++
	defer func() { all.depth-- }()
	filled := t.endpoint.Fill(values)
	return b.within(values["name"], e, filled).Build(filled)
}

type missingTemplate string

func (name missingTemplate) Send(context.Context, *flow.Context, flow.Call) (*flow.Reply, error) {
	return nil, fmt.Errorf("no endpoint template %q", string(name))
}
