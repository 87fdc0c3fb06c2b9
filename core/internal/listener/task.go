package listener

import (
	"cmp"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/cron"
	"github.com/esb/esb/sdk"
)

// This file builds and runs scheduled tasks, each of which injects a message. Runs of one task
// never overlap, and one that was missed is not made up for.

const injector = "org.apache.synapse.startup.tasks.MessageInjector"

// Task is a <task>.
type Task struct {
	Name string
	// Fingerprint is the same for a task that a reload has not changed.
	Fingerprint config.Fingerprint

	at       config.Pos
	interval time.Duration
	schedule *cron.Schedule
	// count is how often it runs, or negative for no limit.
	count int

	// sequence or proxy takes the message.
	sequence, proxy string
	message         message.Value
	registryKey     string
	format          string
	to, action      string
	properties      map[string]message.Value
}

// BuildTask returns nil after reporting a task of another class.
func BuildTask(names *flow.Names, e *config.Element) *Task {
	if class := e.Attr("class"); !class.Empty() && class.Trimmed() != injector {
		class.Unsupported("the task class %s needs a JVM; use %s, with a sequence that does its work", class.Trimmed(), injector)
		e.Skip()
		return nil
	}
	e.Attr("group") // only a label
	if pinned := e.Attr("pinnedServers"); !pinned.Empty() {
		pinned.Unsupported("pinnedServers is not supported; give the task only to the nodes that should run it")
	}
	t := &Task{Name: e.Attr("name").Trimmed(), at: e.Pos, count: 1, properties: map[string]message.Value{}}
	if trigger := e.Child("trigger"); trigger != nil {
		t.readTrigger(trigger)
	}
	given := map[string]config.Value{}
	for _, p := range e.Children("property") {
		name, value := p.Need("name").Trimmed(), injected(p.Attr("value"))
		if expression := p.Attr("expression"); !expression.Empty() {
			expression.Invalid("a task's property has a value, since there is no message yet")
		}
		t.properties[name] = message.Written(value.Raw)
		if !value.Set {
			t.properties[name] = mediator.InlineValue(p)
			value.Raw = t.properties[name].Text
		}
		given[name] = value
	}
	t.readInjection(names, e, given)
	t.Fingerprint = e.Fingerprint()
	return t
}

func injected(v config.Value) config.Value {
	v, _ = v.Injected()
	return v
}

func (t *Task) readTrigger(e *config.Element) {
	interval, count, schedule := injected(e.Attr("interval")), injected(e.Attr("count")), injected(e.Attr("cron"))
	t.interval, t.count = interval.Seconds(), count.Int(-1)
	switch once := e.Attr("once").Bool(false); {
	case !schedule.Empty() && !interval.Empty():
		schedule.Invalid("a trigger has cron or interval; remove one")
	case once:
		t.count = 1
	case !schedule.Empty():
		parsed, err := cron.Parse(schedule.Trimmed())
		if t.schedule = &parsed; err != nil {
			schedule.Invalid("cron is %q: %v", schedule.Trimmed(), err)
		}
	case t.interval == 0 && (t.count > 1 || !interval.Empty() && t.count != 1):
		e.Invalid("a trigger that repeats needs an interval above 0, in seconds")
	case t.interval == 0:
		t.count = 1
	}
	if t.count == 0 {
		count.Report(sdk.Ignored, "count is 0, so the task never runs")
	}
}

func (t *Task) readInjection(names *flow.Names, e *config.Element, given map[string]config.Value) {
	take := func(name string) config.Value {
		delete(t.properties, name)
		v := given[name]
		v.Name, v.Pos = name, cmp.Or(v.Pos, e.Pos)
		return v
	}
	need := func(name string) config.Value {
		v := take(name)
		if v.Empty() {
			v.Invalid("the task needs the property %q", name)
		}
		return v
	}
	t.message, t.to, t.action = t.properties["message"], take("to").Trimmed(), take("soapAction").Trimmed()
	t.format = take("format").OneOf("", "soap11", "soap12", "pox", "get")
	take("sequential") // runs never overlap
	if key := take("registryKey"); !key.Empty() {
		t.registryKey = names.Refer(flow.KindEntry, key)
		take("message")
	} else {
		need("message")
	}
	switch take("injectTo").OneOf("main", "main", "sequence", "proxy") {
	case "main":
		t.sequence = names.Refer(flow.KindSequence, config.Value{Pos: e.Pos, Raw: flow.MainSequence})
	case "sequence":
		t.sequence = names.Refer(flow.KindSequence, need("sequenceName"))
	case "proxy":
		t.proxy = names.Refer(flow.KindProxy, need("proxyName"))
	}
}
