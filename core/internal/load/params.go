package load

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/sdk"
)

// parameters is the <parameter> children of a store or a processor, or the <property> children of a <class>.
type parameters struct {
	owner *config.Element
	given map[string]config.Value
	// artifact starts what a plugin finds, which may lie in another file, such as jndi.properties.
	artifact string
	// broken is set once a finding has made the values unfit to show to a plugin.
	broken      bool
	declaration sdk.Description
	// elements are where the values were written, for the prefixes of an expression.
	elements    map[string]*config.Element
	expressions map[string]*expr.Expr
	// injected has each value from the environment or a file, which may be secret, and then its source.
	injected []string
	// external names the parameters that have those values.
	external []string
	// lookups names the parameters that are written with a vault form.
	lookups []config.Value
	// blank has, for each parameter whose $SYSTEM: or $FILE: gave nothing, what was written.
	blank map[string]string
	// unset names the parameters that were written, but whose value could not be had.
	unset []config.Value
}

func newParameters(owner *config.Element) *parameters {
	return &parameters{owner: owner, given: map[string]config.Value{}, elements: map[string]*config.Element{}}
}

func (l *loader) readParameters(owner *config.Element) *parameters {
	p := newParameters(owner)
	for _, e := range owner.Children("parameter") {
		name, value := e.Need("name").Trimmed(), e.Text()
		e.Attr("locked") // Axis2's, and it means nothing here
		if e.HasChildren() {
			value = e.Inline()
		}
		if attr := e.Attr("value"); attr.Set && value.Empty() {
			value.Raw = attr.Raw
		}
		if key := e.Attr("key"); !key.Empty() {
			entry, found := l.Entries[l.Names.Require(flow.KindEntry, key)]
			value.Raw, p.broken = entry.Text, p.broken || !found
		}
		if expression := e.Attr("expression"); !expression.Empty() {
			value = expression
		}
		p.elements[name] = e
		value, found := p.inject(e.Attr("name"), value)
		if found && name != "" {
			p.add(name, value)
		}
	}
	return p
}

// inject is [config.Value.Injected] for a parameter. It leaves a vault form for [parameters.lookUpSecrets].
func (p *parameters) inject(name, written config.Value) (config.Value, bool) {
	if written.NamesSecret() {
		p.lookups = append(p.lookups, name)
		return written, true
	}
	return p.injectNow(name, written)
}

// lookUpSecrets replaces the vault forms, once the declaration says which parameters are expressions.
// Those look their secrets up themselves.
func (p *parameters) lookUpSecrets() {
	for _, name := range p.lookups {
		written := p.given[name.Trimmed()]
		declared, _ := p.declaration.Param(name.Trimmed())
		if !written.NamesSecret() || declared.Type == sdk.Expression && p.elements[name.Trimmed()] != nil {
			continue
		}
		// WSO2 also takes the call in the attribute expression, of any parameter.
		written.Name = "the parameter " + strconv.Quote(name.Trimmed())
		value, found := p.injectNow(name, written)
		p.given[name.Trimmed()] = value
		if !found {
			delete(p.given, name.Trimmed())
		}
	}
}

// rememberSecrets has the values from outside masked where they serve as secrets.
func (p *parameters) rememberSecrets() {
	for _, name := range p.external {
		if declared, _ := p.declaration.Param(name); declared.Secret {
			credential.Remember(p.given[name].Raw)
		} else {
			config.RememberIfNamedSecret(name, p.given[name].Raw)
		}
	}
}

func (p *parameters) injectNow(name, written config.Value) (config.Value, bool) {
	value, found := written.Injected()
	if found && value.Trimmed() != written.Trimmed() {
		p.injected = append(p.injected, strconv.Quote(value.Trimmed()), written.Trimmed())
		p.external = append(p.external, name.Trimmed())
	}
	if !found {
		p.unset = append(p.unset, name)
	}
	if found && value.Empty() && !written.Empty() {
		if p.blank == nil {
			p.blank = map[string]string{}
		}
		p.blank[name.Trimmed()] = written.Trimmed()
	}
	return value, found
}

func (p *parameters) add(name string, value config.Value) {
	first, again := p.given[name]
	if again && !first.Empty() && first.Trimmed() != value.Trimmed() {
		first.Report(sdk.Ignored, "the parameter %q has another value at %s, which wins, as in WSO2; remove one", name, value.Pos)
	}
	p.given[name] = value
}

var referenceKinds = map[sdk.Type]flow.Kind{
	sdk.EndpointName: flow.KindEndpoint, sdk.SequenceName: flow.KindSequence, sdk.StoreName: flow.KindStore,
}

// resolve checks the values against the plugin's parameters and the core's, and returns them all.
func (p *parameters) resolve(plugin sdk.Plugin, core []sdk.Param, names *flow.Names) sdk.Params {
	p.declaration = plugin.Description
	p.declaration.Params = slices.Concat(plugin.Params, core)
	p.lookUpSecrets()
	p.rememberSecrets()
	text := make(map[string]string, len(p.given))
	for name, value := range p.given {
		text[name] = value.Raw
		switch declared, _ := p.declaration.Param(name); {
		case declared.Type == sdk.Expression && !value.Empty() && p.elements[name] != nil:
			if p.expressions == nil {
				p.expressions = map[string]*expr.Expr{}
			}
			p.expressions[declared.Name] = expr.Compile(value, p.elements[name])
		case declared.Secret && value.Empty() && p.blank[name] != "":
			value.Unset(p.blank[name], "the parameter %q is a secret, and %s is empty; give it a value, or remove the parameter", name, p.blank[name])
			p.unset = append(p.unset, config.Value{Pos: value.Pos, Raw: name})
		case value.Name == "expression":
			value.Unsupported("the parameter %q takes no expression; write its value, $SYSTEM:NAME or $FILE:name", name)
			p.broken = true
		}
	}
	values := p.resolveText(text)
	for _, param := range p.declaration.Params {
		if kind, refers := referenceKinds[param.Type]; refers {
			names.Require(kind, config.Value{Pos: p.position(param.Name), Raw: values[param.Name]})
		} else if param.Type == sdk.Path && values[param.Name] != "" {
			values[param.Name] = p.locate(values[param.Name], p.position(param.Name))
		}
	}
	if plugin.Check != nil && !p.broken {
		p.report(p.artifact, plugin.Check(only(values, plugin.Params)))
	}
	return values
}

// resolveText checks the values against the declaration, and adds its defaults.
func (p *parameters) resolveText(text map[string]string) sdk.Params {
	// A value that could not be had would be reported again, as missing.
	for i, param := range p.declaration.Params {
		isUnset := slices.ContainsFunc(p.unset, func(name config.Value) bool {
			declared, _ := p.declaration.Param(name.Trimmed())
			return declared.Name == param.Name
		})
		p.declaration.Params[i].Required = param.Required && !isUnset && !p.broken
	}
	p.checkUnsetNames()
	values, findings := p.declaration.Resolve(text)
	for _, f := range findings {
		if f.Param == "" {
			p.owner.MissingParameter(f.Message)
			p.broken = true
		} else {
			p.report("", []sdk.Finding{f})
		}
	}
	p.broken = p.broken || len(p.unset) > 0
	return values
}

// checkUnsetNames finds a misspelt name among the parameters whose values could not be had.
func (p *parameters) checkUnsetNames() {
	for _, name := range p.unset {
		_, findings := p.declaration.Resolve(map[string]string{name.Trimmed(): ""})
		for _, f := range findings {
			if f.Param != "" {
				name.Report(f.Code, "%s", f.Message)
			}
		}
	}
}

// fingerprint covers a plugin's code and all that its values stand for: their text, the files that
// they name, and the prefixes, secrets and variables that their expressions use.
func (p *parameters) fingerprint(plugin config.Class, values sdk.Params) config.Fingerprint {
	namespaces := map[string]map[string]string{}
	read := map[string][]string{}
	for written, e := range p.elements {
		if declared, _ := p.declaration.Param(written); declared.Type == sdk.Expression {
			namespaces[declared.Name] = e.Namespaces()
			read[declared.Name] = p.given[written].Dependencies()
		}
	}
	return config.FingerprintOf(plugin.Name, plugin.Revision, values, store.DigestFiles(p.declaration, values), namespaces, read)
}

// locate returns the absolute path of the file that a value names, or else the value.
func (p *parameters) locate(value string, at config.Pos) string {
	name := strings.TrimPrefix(value, "file:")
	if strings.Contains(name, "://") && !strings.Contains(name, "..") && !filepath.IsAbs(name) {
		return value
	}
	path, found := at.Locate(name)
	if p.broken = p.broken || path == ""; !found {
		return path
	}
	_, err := config.ReadFile(path)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		at.Invalid("%s cannot be read: %v", path, err)
		p.broken = true
	}
	return path
}

func (p *parameters) report(prefix string, findings []sdk.Finding) {
	for _, f := range findings {
		p.position(f.Param).Report(f.Code, "%s%s", config.Detail(prefix), strings.NewReplacer(p.injected...).Replace(f.Message))
		p.broken = p.broken || f.Code != sdk.Ignored && f.Code != sdk.Risk
	}
}

// position finds where a parameter was written, under whichever of its names.
func (p *parameters) position(name string) config.Pos {
	if value, ok := p.given[name]; ok {
		return value.Pos
	}
	for written, value := range p.given {
		if declared, ok := p.declaration.Param(written); ok && declared.Name == name {
			return value.Pos
		}
	}
	return p.owner.Pos
}

// only returns the values of some of the parameters.
func only(values sdk.Params, declared []sdk.Param) sdk.Params {
	out := sdk.Params{}
	for name, value := range values {
		if param, ok := (sdk.Description{Params: declared}).Param(name); ok && param.Name == name {
			out[name] = value
		}
	}
	return out
}

// findClass returns the plugin for a class, or reports that there is none and skips the element.
func (l *loader) findClass(kind sdk.Kind, e *config.Element, written config.Value) (config.Class, bool) {
	name := written.Trimmed()
	c, found := l.classes.Find(kind, name)
	if found {
		return c, true
	}
	e.Skip()
	switch hint := near.Hint(name, l.classes.Names(kind)); {
	case name == "":
	case missingClasses[name] != "":
		written.Unsupported("no %s plugin answers to %s; %s", kind, name, missingClasses[name])
	case hint != "":
		written.Invalid("no %s class %q%s", kind, name, hint)
	case kind == sdk.KindMediator:
		written.Unsupported("no mediator plugin answers to %q; `esb new mediator` starts one in Wasm, which may take a Java class's name, and `esb plugin install` adds it", name)
	default:
		written.Unsupported("no %s plugin answers to %q; `esb plugin ls` lists those that esb has, and `esb plugin install` adds one", kind, name)
	}
	return c, false
}

// brokerPlugins are those that are installed apart.
var brokerPlugins = []string{"kafka", "jms", "rabbitmq"}

func install(plugin string) string {
	return "install it from esb's source with `esb plugin install ./cmd/esb-store-" + plugin + "`"
}

const useDurable = `use class="badger", which is durable too, or install a plugin for it`

// missingClasses are the known classes that no bundled plugin answers to.
var missingClasses = map[string]string{
	"kafka":    install("kafka"),
	"jms":      install("jms"),
	"rabbitmq": install("rabbitmq"),
	"org.apache.synapse.message.store.impl.jms.JmsStore":                       install("jms"),
	"org.wso2.carbon.message.store.persistence.jms.JMSMessageStore":            install("jms"),
	"org.apache.synapse.message.store.impl.rabbitmq.RabbitMQStore":             install("rabbitmq"),
	"org.apache.synapse.message.store.impl.jdbc.JDBCMessageStore":              useDurable,
	"org.apache.synapse.message.store.impl.resequencer.ResequenceMessageStore": "esb delivers in the order of arrival; resequence in the backend",
	"org.apache.synapse.message.processors.resequence.ResequencingProcessor":   "esb delivers in the order of arrival; resequence in the backend",
}
