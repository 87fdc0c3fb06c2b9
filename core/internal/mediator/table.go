package mediator

import (
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
)

var builders map[string]func(*Builder, *config.Element) flow.Mediator

// The table is filled here because the builders refer back to it.
func init() {
	builders = map[string]func(*Builder, *config.Element) flow.Mediator{
		"aggregate":      buildAggregate,
		"call":           buildCall,
		"call-template":  buildCallTemplate,
		"callout":        buildCallout,
		"class":          buildClass,
		"clone":          buildClone,
		"drop":           buildDrop,
		"enrich":         buildEnrich,
		"filter":         buildFilter,
		"foreach":        buildForEach,
		"header":         buildHeader,
		"in":             buildIn,
		"iterate":        buildIterate,
		"log":            buildLog,
		"loopback":       buildLoopback,
		"makefault":      buildMakeFault,
		"out":            buildOut,
		"payloadFactory": buildPayloadFactory,
		"property":       buildProperty,
		"propertyGroup":  buildPropertyGroup,
		"respond":        buildRespond,
		"rewrite":        buildRewrite,
		"send":           buildSend,
		"sequence":       buildSequence,
		"store":          buildStore,
		"switch":         buildSwitch,
		"throwError":     buildThrowError,
	}
}

const (
	useService = "move that step into an HTTP service, and <call> it"
	useWasm    = "write that step as a Wasm mediator; `esb new mediator` starts one"
)

// refused holds Synapse's other mediators, each with what to do instead.
var refused = map[string]string{
	"bam":                useService,
	"bean":               useWasm,
	"builder":            "remove it: esb reads a body by its Content-Type when a mediator needs it",
	"cache":              "put a caching proxy in front of the backend",
	"conditionalRouter":  "use <filter> or <switch>",
	"dataServiceCall":    useService,
	"datamapper":         useWasm,
	"dblookup":           useService,
	"dbreport":           useService,
	"ejb":                useService,
	"enqueue":            "use a message store and a sampling processor",
	"entitlementService": useService,
	"event":              "use a message store for each subscriber",
	"eventPublisher":     "use a message store for each subscriber",
	"fastXSLT":           "use <payloadFactory> or <enrich>, or " + useWasm,
	"jsontransform":      useWasm,
	"NTLM":               useService,
	"oauthService":       useService,
	"pojoCommand":        useWasm,
	"publishEvent":       useService,
	"RMSequence":         "use a message store and a forwarding processor for reliable delivery",
	"router":             "use <filter> or <switch>",
	"rule":               useWasm,
	"sampler":            "use a message store and a sampling processor",
	"scatter-gather":     "use <clone> and <aggregate>",
	"script":             useWasm,
	"smooks":             useWasm,
	"spring":             useWasm,
	"throttle":           "use a message store, and pace its processor with interval",
	"transaction":        "use a message store: a message leaves it only after its flow has ended well",
	"validate":           useWasm,
	"variable":           "use <property>",
	"xquery":             useWasm,
	"xslt":               "use <payloadFactory> or <enrich>, or " + useWasm,
}
