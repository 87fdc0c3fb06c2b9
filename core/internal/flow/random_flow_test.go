package flow_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// generator writes a random flow. So that a test can tell what became of a message without asking
// the engine, each step has a store or a backend of its own, and the flow keeps two properties that
// those can see: "path" says which branch is running, and "began" has the bodies that it began with.
type generator struct {
	*rand.Rand
	// artifacts are the stores and named sequences that the flow needs.
	artifacts strings.Builder
	steps     int
	// inHandler has the numbers of the steps that are part of a fault handler.
	inHandler map[int]bool
	// joins says that the flow has an aggregate, which fails by itself if a branch ends before it.
	joins  bool
	splits int
	// setsStatus says that a handler sets HTTP_SC, by which it also deals with a refusal that it holds.
	setsStatus bool
}

func set(name, expression string) string {
	return fmt.Sprintf(`<property name="%s" expression="%s"/>`, name, expression)
}

var beginning = `<property name="path" value="/"/>` + set("began", "json-eval($)")

func (g *generator) number(handler bool) int {
	g.steps++
	g.inHandler[g.steps] = handler
	return g.steps
}

// sequence returns some mediators, nested at most so deep.
func (g *generator) sequence(depth int, handler bool) string {
	var all strings.Builder
	for range 1 + g.IntN(3) {
		all.WriteString(g.mediator(depth, handler))
	}
	return all.String()
}

func (g *generator) mediator(depth int, handler bool) string {
	n := g.number(handler)
	kinds := 12
	if depth > 0 {
		kinds = 19
	}
	switch g.IntN(kinds) {
	case 0, 1, 2:
		fmt.Fprintf(&g.artifacts, `<messageStore name="%d" class="durable"/>`, n)
		return fmt.Sprintf(`<store messageStore="%d"/>`, n)
	case 3, 4, 5:
		return g.send(n, "call", "")
	case 6:
		return g.send(n, "call", ` blocking="true"`)
	case 7:
		return g.send(n, "send", "")
	case 8:
		return fmt.Sprintf(`<payloadFactory media-type="json"><format>{"alert":"m%d"}</format></payloadFactory>`, n)
	case 9:
		return fmt.Sprintf(`<payloadFactory media-type="json"><format>{"note":"m%d","was":$1}</format><args><arg evaluator="json" expression="$"/></args></payloadFactory>`, n)
	case 10:
		return g.ending(handler)
	case 11:
		if handler {
			return g.ending(handler)
		}
		return fmt.Sprintf(`<payloadFactory media-type="json"><format>[{"a":"m%[1]da"},{"b":"m%[1]db"}]</format></payloadFactory>`, n)
	case 12, 13:
		test := []string{"$ctx:ESB_ATTEMPT = 1", "$ctx:ESB_ATTEMPT != 1", "contains($ctx:path, '1/')"}[g.IntN(3)]
		return fmt.Sprintf(`<filter xpath="%s"><then>%s</then><else>%s</else></filter>`, test, g.sequence(depth-1, handler), g.maybe(depth-1, handler))
	case 14, 15, 16:
		steps, onError := g.sequence(depth-1, handler), g.sequence(depth-1, true)
		fmt.Fprintf(&g.artifacts, `<sequence name="s%d" onError="h%[1]d">%s</sequence><sequence name="h%[1]d">%[3]s</sequence>`, n, steps, onError)
		return fmt.Sprintf(`<sequence key="s%d"/>`, n)
	}
	return g.split(n, depth, handler)
}

func (g *generator) maybe(depth int, handler bool) string {
	if g.IntN(2) == 0 {
		return ""
	}
	return g.sequence(depth, handler)
}

func (g *generator) send(n int, mediator, attributes string) string {
	oneWay := g.IntN(2) == 0
	return fmt.Sprintf(`<property name="OUT_ONLY" value="%t"/><%s%s><endpoint><address uri="http://backend/%d?oneWay=%[1]t&amp;path=${path}&amp;began=${began}"/></endpoint></%[2]s>`,
		oneWay, mediator, attributes, n)
}

// ending is a way to end a flow. An answer says, in a header, who gave it.
func (g *generator) ending(handler bool) string {
	respond := func(by string) string { return `<header name="X-By" scope="transport" value="` + by + `"/><respond/>` }
	switch n := g.IntN(6); {
	case n < 2:
		return `<drop/>`
	case !handler:
		return respond("sequence")
	case n == 2:
		return `<property name="ESB_HANDLED" value="true"/><drop/>`
	case n == 3:
		g.setsStatus = true
		return `<property name="HTTP_SC" scope="axis2" value="202"/>` + respond("handler with a status")
	}
	return respond("handler")
}

func (g *generator) split(n, depth int, handler bool) string {
	path, began := fmt.Sprintf("path%d", n), fmt.Sprintf("began%d", n)
	g.splits++
	var inside, after string
	if g.IntN(2) == 0 {
		g.joins = true
		join := fmt.Sprintf(`<aggregate id="%d"><onComplete expression="json-eval($)">%s%s%s</onComplete></aggregate>`,
			n, set("path", "concat($ctx:"+path+", 'joined/')"), set("began", "$ctx:"+began), g.maybe(depth-1, handler))
		if g.IntN(2) == 0 {
			after = join
		} else {
			// The targets of a clone must share one aggregate.
			fmt.Fprintf(&g.artifacts, `<sequence name="j%d">%s</sequence>`, n, join)
			inside = fmt.Sprintf(`<sequence key="j%d"/>`, n)
		}
	}
	target := func() string {
		return `<target><sequence>` + set("path", fmt.Sprintf("concat($ctx:path, $ctx:messageSequence.%d, '/')", n)) +
			set("part", "json-eval($)") + set("began", "concat($ctx:began, '|', $ctx:part)") + g.sequence(depth-1, handler) + inside + `</sequence></target>`
	}
	attributes := fmt.Sprintf(`id="%d" sequential="%t" continueParent="%t"`, n, g.IntN(2) == 0, g.IntN(3) == 0)
	before := set(path, "$ctx:path") + set(began, "$ctx:began")
	if g.IntN(2) == 0 {
		return before + `<iterate expression="json-eval($)" ` + attributes + `>` + target() + `</iterate>` + after
	}
	return before + `<clone ` + attributes + `>` + target() + target() + `</clone>` + after
}
