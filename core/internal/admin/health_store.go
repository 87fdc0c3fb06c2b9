package admin

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// freshRefusal is how long a refused write is taken to tell how a store is now.
const freshRefusal = 10 * time.Second

// storeFacts is all that a store is judged by.
type storeFacts struct {
	Store
	count count
	// readers has the state of each processor that delivers its messages.
	readers []delivery.State
	now     time.Time
}

// health gives the worst that is true.
func (f storeFacts) health() adminapi.Health {
	if f.Unconfigured {
		return f.unconfigured()
	}
	for _, check := range []func() (adminapi.Health, bool){f.unreachable, f.full, f.refusing, f.holding} {
		if health, found := check(); found {
			return health
		}
	}
	if !f.count.counted {
		return adminapi.Health{Level: levelIdle, Condition: "uncounted", Label: "Open", Detail: "Its class cannot count, so esb knows only that no write is failing."}
	}
	return adminapi.Health{Level: levelOK, Condition: "up", Label: "Up"}
}

func (f storeFacts) unconfigured() adminapi.Health {
	health := adminapi.Health{Level: levelWarn, Condition: "unconfigured", Label: "Not configured"}
	if f.count.failure != "" {
		health.Detail = sentences("It may hold messages, and cannot be reached: " + f.count.failure)
		health.Advice = "Forget it if you need none of them."
		return health
	}
	health.Detail = "Nothing delivers its messages."
	health.Advice = "Move them to another store, or configure it again. It goes once it is empty."
	return health
}

func (f storeFacts) unreachable() (adminapi.Health, bool) {
	switch {
	case f.PluginTrouble != nil && !f.count.counted:
		return adminapi.Health{
			Level: levelBad, Condition: "plugin-away", Label: "Plugin away",
			Detail: sentences(f.maskSecrets(f.PluginTrouble.Error())),
			Advice: "Look for the plugin in esb's log.",
		}, true
	case f.count.away:
		return adminapi.Health{
			Level: levelBad, Condition: "away", Label: "Away",
			Detail: sentences(f.count.failure),
			Advice: "Check its broker or disk. esb keeps trying to reach it.",
		}, true
	case f.count.failure != "":
		return adminapi.Health{
			Level: levelBad, Condition: "faulty", Label: "Faulty",
			Detail: sentences(f.count.failure),
			Advice: "Look for the store in esb's log.",
		}, true
	}
	return adminapi.Health{}, false
}

func (f storeFacts) full() (adminapi.Health, bool) {
	health := adminapi.Health{
		Level: levelBad, Condition: "full", Label: "Full",
		Advice: "It refuses new messages. Let its processor deliver some, move or remove some, or give it more room.",
	}
	if f.count.TellsFull {
		health.Detail = sentences(f.maskSecrets(f.count.Full))
		return health, f.count.Full != ""
	}
	if !errors.Is(f.Refusal, sdk.ErrFull) {
		return health, false
	}
	health.Detail = f.refusal()
	if f.LastRefused == nil || !f.count.counted {
		return health, true
	}
	// A broker can be full of other queues' messages, so a refusal counts for a while whatever the depth.
	shrunk := f.LastRefused.HasShrunk(f.count.Messages)
	return health, !shrunk || f.refusedJustNow()
}

func (f storeFacts) refusing() (adminapi.Health, bool) {
	if f.Refusal == nil || errors.Is(f.Refusal, sdk.ErrFull) {
		return adminapi.Health{}, false
	}
	health := adminapi.Health{
		Level: levelBad, Condition: "refusing", Label: "Refusing",
		Detail: f.refusal(),
		Advice: "This clears when it next accepts a message.",
	}
	if !f.refusedJustNow() {
		health.Level = levelWarn
		health.Label = "Last write refused"
	}
	return health, true
}

func (f storeFacts) refusedJustNow() bool {
	return f.LastRefused == nil || f.now.Sub(f.LastRefused.At) < freshRefusal
}

func (f storeFacts) refusal() string {
	when := ""
	if f.LastRefused != nil {
		when = fmt.Sprintf(", %s ago,", age(f.now.Sub(f.LastRefused.At)))
	}
	return sentences(fmt.Sprintf("Its last write%s was refused: %s", when, f.maskSecrets(f.Refusal.Error())))
}

// holding judges a store by who will take its messages.
func (f storeFacts) holding() (adminapi.Health, bool) {
	if f.count.Messages == 0 {
		return adminapi.Health{}, false
	}
	holds := "It holds " + counted(f.count.Messages, "message")
	if f.count.AtLeast {
		holds = "It holds at least " + counted(f.count.Messages, "message")
	}
	switch {
	case f.Parking && f.DeferredOf == "":
		return adminapi.Health{
			Level: levelWarn, Condition: "parked", Label: "Parked messages",
			Detail: sentences(holds),
			Advice: "See why they failed, and replay them once the cause is mended.",
		}, true
	case slices.Contains(f.readers, delivery.Active):
		return adminapi.Health{}, false
	case len(f.readers) > 0:
		return adminapi.Health{
			Level: levelIdle, Condition: "waiting", Label: "Waiting",
			Detail: sentences(holds + ", and no processor that reads it is active"),
		}, true
	case f.isOnBroker():
		return adminapi.Health{
			Level: levelIdle, Condition: "read-elsewhere", Label: "No processor here",
			Detail: sentences(holds+", and no processor of this node reads it", "Another node or program may"),
		}, true
	}
	return adminapi.Health{
		Level: levelWarn, Condition: "unread", Label: "No processor",
		Detail: sentences(holds + ", and no processor reads it"),
		Advice: "Configure a processor for it, or move its messages to a store that has one.",
	}, true
}

// isOnBroker reports whether a store keeps its messages where others can read them.
func (s Store) isOnBroker() bool {
	has := s.Description.Capabilities
	return slices.Contains(has, sdk.Durable) && !slices.Contains(has, sdk.KeepsData)
}
