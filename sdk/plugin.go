package sdk

import "context"

// Plugin is a description and the code behind it. Set the function that its Kind calls for.
type Plugin struct {
	Description

	// Check finds what the declared types cannot, such as two parameters that contradict each
	// other. It is optional. `esb validate` calls it, so it opens nothing.
	Check func(Params) []Finding

	// CheckInbound is Check for the parameters of an inbound endpoint.
	CheckInbound func(Params) []Finding

	// CheckOutbound is Check for the parameters of an address.
	CheckOutbound func(Params) []Finding

	// OpenStore is called once for each message store of this class, all in one process. A store
	// whose broker is away opens all the same, and returns [ErrUnavailable] until it is back.
	OpenStore func(context.Context, StoreConfig) (Store, error)

	// OpenSource is called for each inbound endpoint, and each proxy that listens on the broker, if the
	// plugin has an Inbound. At a reload the new source opens first, and consumes once the old has stopped.
	OpenSource func(context.Context, TransportConfig) (Source, error)

	// OpenSink is called for each address, if the plugin has an Outbound.
	OpenSink func(context.Context, TransportConfig) (Sink, error)

	// Data is set by a store plugin with the capability [KeepsData].
	Data LocalData

	// NewProcessor is called for each message processor of this class, and again whenever the
	// plugin restarts. `esb validate` calls it too, so it opens nothing.
	NewProcessor func(Params) (Processor, error)

	// NewMediator is called for each <class> that names the plugin, in each instance of the module
	// that comes to run it. `esb validate` calls it too.
	NewMediator func(Params) (Mediator, error)
}

// Description is what a plugin says about itself. It feeds validation, help and redaction.
type Description struct {
	// Name is the short name that `class` takes: lower-case letters, digits and hyphens.
	Name    string `json:"name"`
	Kind    Kind   `json:"kind"`
	Version string `json:"version"`
	Summary string `json:"summary"`
	// Classes are the Java class names that the plugin also answers to.
	Classes []string `json:"classes,omitempty"`
	Params  []Param  `json:"parameters,omitempty"`
	// Capabilities are what a store offers beyond [Store].
	Capabilities []Capability `json:"capabilities,omitempty"`
	// Inbound is set by a store whose broker also feeds inbound endpoints.
	Inbound *Inbound `json:"inbound,omitempty"`
	// Outbound is set by a store whose broker also takes one-way sends.
	Outbound *Outbound `json:"outbound,omitempty"`
}

// Inbound describes the inbound endpoints that a store plugin serves. Each is a [Source].
type Inbound struct {
	// Protocol and Classes are what the attributes protocol and class of an <inboundEndpoint> may say.
	Protocol string   `json:"protocol"`
	Classes  []string `json:"classes,omitempty"`
	Params   []Param  `json:"parameters,omitempty"`
	// Aliases gives the protocol's own names for parameters that esb takes for every inbound
	// endpoint, such as failure.retry.interval. The keys are the protocol's.
	Aliases map[string]string `json:"aliases,omitempty"`
	// Destination, if set, lets a proxy name Protocol among its transports. It is the parameter
	// whose default is then the proxy's name.
	Destination string `json:"destination,omitempty"`
	// DeliveryCount names a property that counts a message's deliveries, and Redelivered a header
	// that is true after the first. esb keeps them true when a flow rolls back.
	DeliveryCount string `json:"deliveryCount,omitempty"`
	Redelivered   string `json:"redelivered,omitempty"`
}

// Outbound describes the addresses, SCHEME:/DESTINATION?NAME=VALUE&…, that a store plugin sends to.
// Each is a [Sink].
type Outbound struct {
	Scheme string `json:"scheme"`
	// Destination is the parameter whose default is the address's path.
	Destination string  `json:"destination"`
	Params      []Param `json:"parameters,omitempty"`
}

// Kind is what a plugin provides.
type Kind string

// The kinds of plugin.
const (
	KindStore     Kind = "store"
	KindProcessor Kind = "processor"
	KindMediator  Kind = "mediator"
)

// Capability is something that not every store offers.
type Capability string

// The capabilities of a store.
const (
	// Durable stores keep their messages when the process dies. Any other earns a risk warning.
	Durable Capability = "durable"
	// CanCount stores implement [Counter].
	CanCount Capability = "count"
	// CanBrowse stores implement [Browser].
	CanBrowse Capability = "browse"
	// AcksAnyOrder stores remember an acknowledgement whatever became of older records. From any
	// other, an operator can take only the oldest record of a [Lease].Lane.
	AcksAnyOrder Capability = "ack-any-order"
	// KeepsState stores implement [StateKeeper].
	KeepsState Capability = "state"
	// KeepsData stores hold their messages in [StoreConfig].Dir, and their plugin has [LocalData].
	KeepsData Capability = "data"
	// CanDefer stores implement [Deferrer]. For any other, the node keeps attempts and deferred
	// messages in its own data directory.
	CanDefer Capability = "defer"
)

// Finding is a problem with a plugin's parameters.
type Finding struct {
	// Param gives the finding its position; empty points at the whole artifact.
	Param   string `json:"parameter,omitempty"`
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// Code classifies a [Finding].
type Code string

// Invalid, Unsupported and Unresolved stop esb from starting. Ignored and Risk are warnings.
const (
	Invalid     Code = "invalid"
	Unsupported Code = "unsupported"
	// Unresolved is a name, file or variable that is defined elsewhere.
	Unresolved Code = "unresolved"
	// Ignored is accepted, and harmless without its effect.
	Ignored Code = "ignored"
	// Risk can lose messages.
	Risk Code = "risk"
)
