package message

import "github.com/esb/esb/sdk"

// businessKeyProperty holds the value of a store's track.key. It follows the message to other stores.
const businessKeyProperty = "track.key"

// BusinessKey returns a record's business key, such as an order number, or "".
func BusinessKey(r *sdk.Record) string {
	for _, p := range r.Properties {
		if p.Scope == OwnScope && p.Name == businessKeyProperty {
			return p.Value
		}
	}
	return ""
}
