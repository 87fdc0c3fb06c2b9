package wasm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
)

// run mediates a message that must succeed.
func run(t *testing.T, mediator sdk.Mediator, m *message) *message {
	t.Helper()
	if err := mediator.Mediate(t.Context(), m); err != nil {
		t.Fatal(err)
	}
	return m
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestDescriptionFindingsAndRefusalsCrossWhole(t *testing.T) {
	m := load(t, goGuest(), Options{})
	wantEqual(t, m.Description, sdk.Description{
		Name: "guest", Kind: sdk.KindMediator, Version: "1.2", Summary: "a \"test\"\\\n\u00e9",
		Classes: []string{"a.B", "c.D"},
		Params: []sdk.Param{
			{Name: "stamp", Aliases: []string{"s"}, Type: sdk.String, Default: "d", Help: "h", Required: true, Secret: true, Ignored: true},
			{Name: "bad"},
		},
	})
	wantEqual(t, m.Check(sdk.Params{"bad": "odd"}), []sdk.Finding{{Param: "bad", Code: sdk.Risk, Message: "odd"}})
	wantEqual(t, m.Check(sdk.Params{"bad": "panic"}), []sdk.Finding{
		{Code: sdk.Invalid, Message: "guest could not check its parameters: the module crashed: panic: in Check"},
	})
	_, err := m.NewMediator(sdk.Params{"bad": "no good"})
	wantError(t, err, "no good")
}

func TestGuestReadsAndChangesEveryPart(t *testing.T) {
	mediator := configure(t, load(t, goGuest(), Options{}), nil)
	const body = `<a xmlns="urn:p">x</a>`
	read := run(t, mediator, &message{View: view.Of(&sdk.Record{
		ID: "id", Method: "PUT", To: "/to", Body: []byte(body),
		Headers:    []sdk.Header{{Name: "do", Value: "read"}, {Name: "Content-Type", Value: "text/xml"}},
		Properties: []sdk.Property{{Name: "p", Value: "1"}, {Scope: "axis2", Name: "a", Value: "2"}},
	})})
	wantEqual(t, string(read.body), "id PUT /to [do Content-Type] 1 2 "+body+" "+body+" x\n")
	wantEqual(t, run(t, mediator, do("change")).changes, []string{
		"header h 1", "no header i", "property p \x00\xff", "no property q", "axis2 a 3", "body ", "stop", "respond 202",
	})
}

type unparsable struct{ sdk.View }

func (unparsable) JSONPath(string) (string, error) {
	return "", &fs.PathError{Op: "parse", Path: "body", Err: fs.ErrInvalid}
}

func TestReturnedErrorKeepsItsTextItsCauseAndItsInstance(t *testing.T) {
	mediator := configure(t, load(t, goGuest(), Options{}), nil)
	wantEqual(t, mediator.Mediate(t.Context(), do("error")).Error(), "no, thank you")
	err := mediator.Mediate(t.Context(), &message{View: unparsable{do("json")}})
	wantEqual(t, err.Error(), "find a: parse body: invalid argument")
	if _, ok := errors.AsType[*fs.PathError](err); !ok {
		t.Error("the host's own error is lost")
	}
	wantEqual(t, run(t, mediator, do("count")).changes, []string{"header Calls 3"})
}

func TestGuestHasAClockAndRandomnessButNoFilesOrEnvironment(t *testing.T) {
	mediator := configure(t, load(t, goGuest(), Options{}), nil)
	var randoms [2]string
	for i := range randoms {
		var now, slept, variables int64
		var noFiles bool
		before := time.Now().Unix()
		body := string(run(t, mediator, do("world")).body)
		_, err := fmt.Sscan(body, &now, &slept, &randoms[i], &variables, &noFiles)
		if err != nil || now < before || time.Duration(slept) < 20*time.Millisecond || variables != 0 || !noFiles {
			t.Errorf("the guest saw %q (%v)", body, err)
		}
		wantError(t, mediator.Mediate(t.Context(), do("exit")), "exited")
	}
	if randoms[0] == randoms[1] {
		t.Error("two instances drew the same random bytes")
	}
}

func TestLogsReachTheHostWithinBounds(t *testing.T) {
	var log bytes.Buffer
	mediator := configure(t, load(t, goGuest(), Options{Timeout: time.Minute, Logger: slog.New(slog.NewTextHandler(&log, nil))}), nil)
	run(t, mediator, do("log"))
	wantError(t, mediator.Mediate(t.Context(), do("flood")), "panic: after the flood")
	for _, want := range []string{"level=WARN msg=hello plugin=guest a=1 g.b=1s", "output=printed", "panic: after the flood", "dropped_lines="} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %q", want)
		}
	}
	if strings.Contains(log.String(), "hidden") || log.Len() > 1<<20 {
		t.Errorf("the log has %d bytes, or a line below its level", log.Len())
	}
}

func TestBadGuestFailsOneCallAndLosesItsInstance(t *testing.T) {
	const late = "ran out of time: --wasm-timeout is 2s"
	for behaviour, want := range map[string]string{
		"loop": late, "sleep": late, "fibonacci": late,
		"block":      "deadlock",
		"panic":      "crashed: panic: boom",
		"exit":       "exited with status 0",
		"hoard":      "ran out of memory: --wasm-memory is 32",
		"recurse":    "ran out of stack",
		"changes":    "more than 10000 changes",
		"properties": "of --wasm-memory",
		"reuse":      "used after the call",
	} {
		t.Run(behaviour, func(t *testing.T) {
			t.Parallel()
			options := Options{Timeout: time.Minute, Memory: 32 << 20, Usage: new(Usage)}
			if want == late {
				options.Timeout = 2 * time.Second
			}
			mediator := configure(t, load(t, goGuest(), options), nil)
			run(t, mediator, do("keep"))
			wantError(t, mediator.Mediate(t.Context(), do(behaviour)), want)
			wantEqual(t, run(t, mediator, do("count")).changes, []string{"header Calls 1"})
			// To describe and to configure the module were no calls for a message.
			if got := options.Usage.Read(); got.Calls != 3 || got.Errors != 1 || got.Broken != 1 || got.Busy <= 0 {
				t.Errorf("usage is %+v", got)
			}
		})
	}
}

// start begins a call, and returns once the guest is at work.
func start(ctx context.Context, mediator sdk.Mediator, behaviour string) <-chan error {
	started, done := make(chan struct{}), make(chan error, 1)
	m := do(behaviour)
	m.changed = sync.OnceFunc(func() { close(started) })
	go func() {
		done <- mediator.Mediate(ctx, m)
		m.changed()
	}()
	<-started
	return done
}

func TestFullPoolMakesCallsWaitUntilALoopIsEnded(t *testing.T) {
	m := load(t, goGuest(), Options{Timeout: time.Minute})
	mediator := configure(t, m, nil).(*mediator)
	mediator.turns = make(turns, 2)
	looping, stop := context.WithCancel(t.Context())
	defer stop()
	first := start(looping, mediator, "loop")
	run(t, mediator, do("count"))
	start(t.Context(), mediator, "loop")

	impatient, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	wantEqual(t, errors.Is(mediator.Mediate(impatient, do("count")), context.DeadlineExceeded), true)
	time.AfterFunc(20*time.Millisecond, stop)
	run(t, mediator, do("count"))
	if err := <-first; !errors.Is(err, context.Canceled) {
		t.Errorf("the cancelled call returned %v", err)
	}
}

func TestUsesShareThePoolAndKeepTheirOwnParameters(t *testing.T) {
	m := load(t, goGuest(), Options{Timeout: time.Minute})
	var uses sync.WaitGroup
	for i := range 16 {
		mediator := configure(t, m, sdk.Params{"stamp": strconv.Itoa(i)})
		uses.Go(func() {
			for range 100 {
				msg := do("")
				wantEqual(t, mediator.Mediate(t.Context(), msg), nil)
				wantEqual(t, msg.changes, []string{"header Stamp " + strconv.Itoa(i)})
			}
		})
	}
	uses.Wait()
	if len(m.idle) > 16 {
		t.Errorf("%d instances for 16 callers", len(m.idle))
	}
}

func TestReloadsDoNotFillAnInstanceWithParameters(t *testing.T) {
	m := load(t, goGuest(), Options{})
	for range 10 {
		configure(t, m, sdk.Params{"stamp": "same", "a": "1", "b": "2"})
	}
	wantEqual(t, len(m.forLoads[0].handles), 1)
	for i := range maxHandles {
		configure(t, m, sdk.Params{"stamp": strconv.Itoa(i)})
	}
	wantEqual(t, len(m.forLoads[0].handles), 1)
}

func TestCloseLetsCallsFinishAndFreesTheInstances(t *testing.T) {
	m := load(t, goGuest(), Options{})
	mediator := configure(t, m, nil)
	run(t, mediator, do("count"))
	instances := slices.Concat(m.idle, m.forLoads)
	done := start(t.Context(), mediator, "nap")
	wantEqual(t, m.Close(), nil)
	wantEqual(t, <-done, nil)
	wantEqual(t, len(instances[0].memory.mapped)+len(instances[1].memory.mapped), 0)
	wantError(t, mediator.Mediate(t.Context(), do("count")), "closed")
}
