// Package sdk is all that the author of a message store or a message processor imports.
//
// A plugin is one [Plugin] value, handed to [Serve]:
//
//	func main() { sdk.Serve(plugin) }
//
// A [Store] keeps records and lends them out as leases. A [Processor] is a policy: it says what
// to do with a message, and esb does it, owns the timers and acknowledges. Package sdktest tests both.
//
// Structs in this package gain fields over time, so build them with field names.
package sdk
