package load

import (
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

// readTrackKey takes track.key out of the expressions whose values go to the store's plugin.
func readTrackKey(d *store.Definition, values sdk.Params, p *parameters) {
	key := d.Expressions[store.ParamTrackKey]
	delete(d.Expressions, store.ParamTrackKey)
	if credential.IsName(values[store.ParamTrackKey]) {
		p.position(store.ParamTrackKey).Report(sdk.Ignored,
			"%s is not used: it names a credential, and a key is shown to operators; use a value such as an order number", store.ParamTrackKey)
		return
	}
	d.TrackKey = key.ForOneLook()
}
