package load

import (
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
)

func (l *loader) addTemplate(e *config.Element) {
	names := l.define(flow.KindTemplate, e)
	var parameters []flow.Parameter
	for _, p := range e.Children("parameter") {
		parameter := flow.Parameter{Name: p.Need("name").Trimmed(), Mandatory: p.Attr("isMandatory").Bool(false)}
		// WSO2's editor writes an empty default for none.
		if value := p.Attr("defaultValue"); value.Raw != "" {
			parameter.Default = &value.Raw
		}
		parameters = append(parameters, parameter)
	}
	switch sequence, endpoint := e.Child("sequence"), e.Child("endpoint"); {
	case (sequence == nil) == (endpoint == nil):
		e.Invalid("<template> needs a <sequence> or an <endpoint>")
		e.Skip()
	case endpoint != nil:
		l.mediators.EndpointTemplates.Add(endpoint, parameters, names...)
	default:
		sequence.Attr("name") // only a label
		t := &flow.Template{Sequence: l.mediators.NamedSequence("", sequence), Parameters: parameters}
		if onError := e.Attr("onError"); !onError.Empty() {
			t.Sequence = &flow.Sequence{OnError: flow.Named(l.Names.Refer(flow.KindSequence, onError)), Steps: flow.Steps{{Mediator: t.Sequence, At: e.Pos}}}
		}
		for _, name := range names {
			l.Templates[name] = t
		}
	}
}
