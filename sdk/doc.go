// Package sdk is all that the author of a mediator, a message processor or a message store imports.
//
// A plugin is one [Plugin] value, handed to [Serve]:
//
//	func main() { sdk.Serve(plugin) }
//
// A [Store] keeps records and lends them out as leases. A [Processor] is a policy: it says what
// to do with a message, and esb does it, owns the timers and acknowledges. A [Mediator] changes a
// message on its way. Package sdktest tests all three.
//
// A store is built as a program, a mediator as Wasm, and a processor as either, from the same source.
//
// Structs in this package gain fields over time, so build them with field names.
package sdk
