package host

import (
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/sdk"
)

func TestPluginLogKeepsItsLevelAndAttributes(t *testing.T) {
	s, log := openShelfStore(t, nil)
	find(t, s, "log")
	log.await(t, `level=WARN msg="disk\nis slow" plugin=shelf store=orders took=1.5s n=1152921504606846977 error=EIO g.ok=true`)
	log.await(t, `level=INFO msg="plugin output" plugin=shelf line=printed`)
	log.await(t, `level=WARN msg="plugin output" plugin=shelf line=complained`)
	if strings.Contains(log.String(), "too fine") {
		t.Error("a debug line was logged at info")
	}
}

func TestDebugLinesArriveWhenTheHostWantsThem(t *testing.T) {
	log := newTranscript(t)
	h := Scan(Options{Bundled: bundled, Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	defer h.Close()
	find(t, open(t, h.List()[0], sdk.StoreConfig{}), "log")
	log.await(t, `level=DEBUG msg="too fine"`)
}

func TestOutputIsSplitIntoBoundedLines(t *testing.T) {
	var got []int
	l := lines{each: func(line []byte) { got = append(got, len(line)) }}
	for _, piece := range []string{"a", "b\r\n\nc", "\n", strings.Repeat("x", maxLine), "tail"} {
		_, _ = l.Write([]byte(piece))
	}
	l.flush()
	if want := []int{2, 1, maxLine, 4}; !slices.Equal(got, want) {
		t.Errorf("lines of %v, want %v", got, want)
	}
}

func FuzzEveryLineIsLoggedAsOneLine(f *testing.F) {
	f.Add(`{"time":"t","level":"WARN","msg":"a\nb","g":{"n":1.5,"l":[1,{}]},"z":null}`)
	f.Add(`{"level":"loud","msg":1}`)
	f.Add(`{"level":"INFO","msg":"m","a":` + strings.Repeat(`{"a":`, 50) + "1" + strings.Repeat("}", 51))
	f.Add("panic: \x1b[2J")
	f.Fuzz(func(t *testing.T, line string) {
		if line == "" {
			return
		}
		var log transcript
		o := output{logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.Level(math.MinInt)}))}
		o.errorLine([]byte(line))
		if strings.Count(log.String(), "\n") != 1 {
			t.Errorf("logged %q", log.String())
		}
	})
}
