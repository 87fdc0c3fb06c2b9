package admin

import (
	"cmp"
	"fmt"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

const (
	// An attempt or a decision that has taken longer than these needs attention.
	slowAttempt  = 10 * time.Second
	slowDecision = 2 * time.Second
	// recentDrop is how long a message that failed and was dropped is reported, once others get through.
	recentDrop = 5 * time.Minute
	// A processor may drop messages untried on purpose, as a filter. So many in a row are reported all the same.
	manyDrops = 10
)

// processorFacts is all that a processor is judged by.
type processorFacts struct {
	Processor
	status   delivery.Status
	deferred deferred
	// store is zero for an inbound endpoint.
	store count
	now   time.Time
}

func (f processorFacts) health() adminapi.Health {
	health := f.judge()
	health.Detail = credential.Mask(health.Detail)
	return health
}

// judge puts a cause before what follows from it: a message that waits for a frozen plugin is not "retrying".
func (f processorFacts) judge() adminapi.Health {
	switch f.status.State {
	case delivery.Deactivated:
		return f.deactivated()
	case delivery.Paused:
		return f.paused()
	}
	for _, check := range []func() (adminapi.Health, bool){
		f.withoutStore, f.heldUp, f.withoutPlugin, f.droppingAll, f.retrying, f.slow, f.droppedSome,
	} {
		if health, found := check(); found {
			return health
		}
	}
	return f.untroubled()
}

func (f processorFacts) deactivated() adminapi.Health {
	s := f.status
	health := adminapi.Health{
		Level: levelBad, Condition: "deactivated", Label: "Deactivated",
		Detail: sentences("Reason: " + cmp.Or(s.Reason, "none was given")),
		Advice: "It takes no messages until you activate it.",
	}
	switch {
	case s.Blocker != "":
		health.Condition = "blocked"
		health.Advice = "If the message is at fault, park or correct it. If the backend was, just activate."
	case s.Reason == delivery.BlockerLeft:
		health.Detail = sentences(s.Reason)
		health.Advice = "Activate it to go on."
	case s.GaveUp:
		health.Advice = "Mend the cause, and activate it."
	}
	if !s.ReactivatesAt.IsZero() {
		health.Advice += fmt.Sprintf(" It tries again by itself in %s.", age(s.ReactivatesAt.Sub(f.now)))
	}
	return health
}

func (f processorFacts) paused() adminapi.Health {
	s := f.status
	health := adminapi.Health{
		Level: levelHeld, Condition: "paused", Label: "Paused",
		Detail: sentences(s.Reason),
		Advice: "It takes no new messages until you activate it.",
	}
	if s.InFlight == 0 {
		return health
	}
	health.Condition = "pausing"
	health.Label = "Paused, still sending"
	if s.Failing.Failures > 0 {
		health.Label = "Paused, still retrying"
	}
	goesOn := fmt.Sprintf("It goes on with %s that it had started", counted(s.InFlight, "message"))
	health.Detail = sentences(goesOn, f.failing(), f.sending())
	health.Advice = "Deactivate it to stop that too."
	return health
}

func (f processorFacts) withoutStore() (adminapi.Health, bool) {
	health := adminapi.Health{
		Level: levelBad, Condition: "store-away", Label: "Store away",
		Advice: "Check the store's plugin, broker or disk. The processor goes on once the store is back.",
	}
	if f.Inbound {
		health.Label = "Broker away"
		health.Advice = "Check the broker. The endpoint goes on once it is back."
	}
	switch {
	case f.status.StoreAway:
		health.Detail = sentences(f.maskSecrets(f.status.Waiting.Detail))
	case f.store.away:
		health.Detail = sentences(fmt.Sprintf("Store %q cannot be reached: %s", f.Store, f.store.failure))
	default:
		return health, false
	}
	return health, true
}

func (p Processor) maskSecrets(text string) string {
	return Store{Description: p.Description, Params: p.Params}.maskSecrets(text)
}

// heldUp covers the waits that need attention.
func (f processorFacts) heldUp() (adminapi.Health, bool) {
	var health adminapi.Health
	switch f.status.Waiting.For {
	case scheduler.ForStore:
		health = adminapi.Health{Level: levelBad, Condition: "store-full", Label: "No room to defer", Advice: "Give the store more room."}
	case scheduler.ForEndpoint:
		health = adminapi.Health{
			Level: levelBad, Condition: "endpoint-down", Label: "Waiting for its endpoint",
			Advice: "Check the backend. The processor goes on once a probe gets through.",
		}
	case scheduler.ForKeys:
		health = adminapi.Health{
			Level: levelBad, Condition: "keys-stuck", Label: "Held up by failing keys",
			Advice: "Look at the oldest messages, and park or correct those that fail.",
		}
	case scheduler.ForResources:
		health = adminapi.Health{
			Level: levelWarn, Condition: "short-of-resources", Label: "Short of resources",
			Advice: "No attempt is used up meanwhile. esb's log says which limit was reached.",
		}
	default:
		return health, false
	}
	health.Detail = sentences("It waits: " + f.status.Waiting.Detail)
	return health, true
}

func (f processorFacts) withoutPlugin() (adminapi.Health, bool) {
	s := f.status
	health := adminapi.Health{Level: levelBad, Condition: "plugin-away", Label: "Plugin away", Advice: "Look for the plugin in esb's log."}
	waited := f.now.Sub(s.DecidingSince)
	owed := ""
	if !s.DecidingSince.IsZero() {
		owed = fmt.Sprintf("A message has waited %s for the plugin %s to decide on it", age(waited), f.Class)
	}
	switch {
	case f.PluginTrouble != nil:
		health.Detail = sentences(f.maskSecrets(f.PluginTrouble.Error()), owed)
		if owed == "" && !f.Inbound {
			health.Level = levelWarn
			health.Detail += " No message waits for its decision yet."
		}
	case s.DecidingError != "":
		health.Condition = "plugin-failing"
		health.Label = "Plugin failing"
		health.Detail = sentences(owed + ": " + f.maskSecrets(s.DecidingError))
	case owed != "" && waited >= slowDecision:
		health.Condition = "plugin-failing"
		health.Label = "Waiting for its plugin"
		health.Detail = sentences(owed)
	default:
		return health, false
	}
	return health, true
}

func (f processorFacts) droppingAll() (adminapi.Health, bool) {
	drops := f.status.Drops
	mayBeFilter := drops.Error == "" && drops.Count < manyDrops && f.status.Delivered > 0
	if !drops.Ongoing || mayBeFilter {
		return adminapi.Health{}, false
	}
	return adminapi.Health{
		Level: levelBad, Condition: "dropping", Label: "Dropping messages",
		Detail: sentences(fmt.Sprintf("It has dropped %s in a row, and delivered none since", counted(drops.Count, "message")), f.lastDrop()),
		Advice: "Dropped messages are gone, and the log has their IDs. Deactivate it to keep the next ones until the cause is mended.",
	}, true
}

func (f processorFacts) droppedSome() (adminapi.Health, bool) {
	drops := f.status.Drops
	if drops.Error == "" || f.now.Sub(drops.At) >= recentDrop {
		return adminapi.Health{}, false
	}
	return adminapi.Health{
		Level: levelWarn, Condition: "dropped", Label: "Dropped messages",
		Detail: sentences("It delivers some messages, and has dropped others", f.lastDrop()),
		Advice: "Dropped messages are gone, and the log has their IDs.",
	}, true
}

func (f processorFacts) lastDrop() string {
	drops := f.status.Drops
	text := fmt.Sprintf("The last was dropped %s ago: %s", age(f.now.Sub(drops.At)), drops.Reason)
	if drops.Error != "" {
		text += "; last error: " + drops.Error
	}
	return text
}

// retrying goes by the messages that are held now, and not by the processor's last error, which may be old.
func (f processorFacts) retrying() (adminapi.Health, bool) {
	if f.status.Retrying == 0 {
		return adminapi.Health{}, false
	}
	several := ""
	if f.status.Retrying > 1 {
		several = fmt.Sprintf("%d messages are being retried", f.status.Retrying)
	}
	return adminapi.Health{
		Level: levelWarn, Condition: "retrying", Label: "Retrying",
		Detail: sentences(several, f.failing(), f.sending()),
		Advice: "Check the backend, or look at the message.",
	}, true
}

func (f processorFacts) slow() (adminapi.Health, bool) {
	sending := f.status.Sending
	if sending.Since.IsZero() || f.now.Sub(sending.Since) < slowAttempt {
		return adminapi.Health{}, false
	}
	awaited := "backend"
	switch sending.Action {
	case sdk.ActionInject:
		awaited = "sequence"
	case sdk.ActionMove:
		awaited = "target store"
	}
	return adminapi.Health{
		Level: levelWarn, Condition: "slow", Label: "Waiting for its " + awaited,
		Detail: sentences(f.sending()),
		Advice: fmt.Sprintf("Check the %s, which may have the message already.", awaited),
	}, true
}

func (f processorFacts) untroubled() adminapi.Health {
	health := adminapi.Health{Level: levelOK, Condition: "active", Label: "Active"}
	all := f.store.Partitions
	elsewhere := f.store.PartitionsElsewhere
	switch {
	case f.status.Waiting.For == scheduler.ForOperator:
		health = adminapi.Health{Level: levelIdle, Condition: "operator", Label: "Waiting for an operator", Detail: sentences(f.status.Waiting.Detail)}
	case f.deferred.messages > 0:
		// A deferred message holds up no other, and may wait for days on purpose.
		health.Condition = "deferring"
		health.Label = "Deferring"
		health.Detail = sentences("The store holds "+counted(f.deferred.messages, "message")+" for a later attempt", f.lastError())
	case all > 0 && elsewhere == all:
		health = adminapi.Health{
			Level: levelIdle, Condition: "standby", Label: "Standing by",
			Detail: "Other nodes read all of the store's partitions. This node takes over if they stop.",
		}
		if all == 1 {
			health.Detail = "Another node reads the store. This node takes over if that stops."
		}
	case elsewhere > 0:
		health.Detail = fmt.Sprintf("This node reads %d of the store's %d partitions, and other nodes the rest.", all-elsewhere, all)
	}
	return health
}

func (f processorFacts) lastError() string {
	if f.status.LastError == "" {
		return ""
	}
	return "The processor's last error was: " + f.status.LastError
}

// failing tells of the oldest held message that has failed, if there is one.
func (f processorFacts) failing() string {
	m := f.status.Failing
	switch m.Failures {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("Message %.200q has failed once: %s", m.ID, m.Error)
	}
	return fmt.Sprintf("Message %.200q has failed %d times: %s", m.ID, m.Failures, m.Error)
}

// sending tells of the oldest attempt that has not ended, if there is one.
func (f processorFacts) sending() string {
	s := f.status.Sending
	if s.Since.IsZero() {
		return ""
	}
	return fmt.Sprintf("An attempt with message %.200q has been under way for %s", s.ID, age(f.now.Sub(s.Since)))
}
