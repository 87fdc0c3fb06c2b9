package badger

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/need"
)

// churn appends, defers, and acknowledges out of order, until it is killed. It prints each step once that
// is done, and also before an acknowledgement.
func churn(t *testing.T) {
	s := open(t, childDir)
	first, err := strconv.Atoi(os.Getenv("FIRST"))
	check(t, err)
	for w := range 4 {
		go func() {
			for n := first + w; ; n += 4 {
				size := []int{20, 1000, 1000, 70_000}[w]
				if n%400 == 3 {
					size = partSize + 1000
				}
				if s.Append(t.Context(), []*sdk.Record{numbered(n, size)})[0] == nil {
					fmt.Println("stored", n)
				}
			}
		}()
	}
	go func() {
		for due := consumeOf(t, s, sdk.TakesDue); ; {
			leases := receive(t, due, 1)
			if rand.IntN(3) > 0 {
				deferAll(t, due, leases, longAttempts("two"), sdk.Wait{})
				continue
			}
			fmt.Println("acking", numberOf(t, leases[0]))
			check(t, due.Ack(t.Context(), receipts(leases)))
			fmt.Println("acked", leases[0].Record.ID)
		}
	}()
	for c := consume(t, s); ; {
		leases := receive(t, c, 8)
		rand.Shuffle(len(leases), func(i, j int) { leases[i], leases[j] = leases[j], leases[i] })
		for _, l := range leases[:5] {
			fmt.Println("acking", numberOf(t, l))
		}
		check(t, c.Ack(t.Context(), receipts(leases[:5])))
		for _, l := range leases[:5] {
			fmt.Println("acked", l.Record.ID)
		}
		deferAll(t, c, leases[5:6], "one", sdk.Wait{Key: fmt.Sprint(rand.IntN(3))})
		fmt.Println("deferred", leases[5].Record.ID)
		saveAttempts(t, c, leases[7], longAttempts("one"))
		fmt.Println("attempted", leases[7].Record.ID)
		check(t, c.Release(t.Context(), receipts(leases[6:7])))
	}
}

func TestSIGKILLLosesNothingAndRepeatsNothingAcknowledged(t *testing.T) {
	if childDir != "" {
		churn(t)
	}
	t.Parallel()
	dir := t.TempDir()
	seen := map[string]map[int]bool{"stored": {}, "acking": {}, "acked": {}, "deferred": {}, "attempted": {}}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 6 {
		cmd := child(t, dir)
		cmd.Env = append(cmd.Env, fmt.Sprint("FIRST=", round*1_000_000))
		cmd.Stderr = os.Stderr
		out, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		left := 1 + random.IntN(1200)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			step, number, _ := strings.Cut(lines.Text(), " ")
			n, err := strconv.Atoi(number)
			if err != nil {
				t.Errorf("the child says: %s", lines.Text())
				continue
			}
			if step == "acking" && seen["acked"][n] {
				t.Errorf("record %d came back after its acknowledgement", n)
			}
			seen[step][n] = true
			if left--; left == 0 {
				check(t, cmd.Process.Kill())
			}
		}
		if err := cmd.Wait(); left > 0 {
			t.Fatalf("the child ended by itself: %v", err)
		}
	}

	last, kept := [4]int{-1, -1, -1, -1}, map[int]bool{}
	s := open(t, dir)
	contents := s.partition.queue.Contents()
	keep := func(l sdk.Lease) int {
		n := numberOf(t, l)
		if seen["acked"][n] || kept[n] {
			t.Errorf("record %d came back after its acknowledgement, or is in two places", n)
		}
		if l.Record.Attempts() == "" && (seen["attempted"][n] || seen["deferred"][n]) {
			t.Errorf("record %d has lost its attempts", n)
		}
		kept[n] = true
		return n
	}
	// All become due in turn only if the index is whole.
	due := consumeOf(t, s, sdk.TakesDue)
	for range contents.Deferred {
		leases := receive(t, due, 1)
		keep(leases[0])
		check(t, due.Ack(t.Context(), receipts(leases)))
	}
	for _, l := range receive(t, consume(t, s), int(contents.Messages)) {
		n := keep(l)
		if n <= last[n%4] || seen["deferred"][n] {
			t.Errorf("record %d follows %d, or is queued after it was deferred", n, last[n%4])
		}
		last[n%4] = n
	}
	for n := range seen["stored"] {
		if !kept[n] && !seen["acking"][n] {
			t.Errorf("record %d is lost", n)
		}
	}
	if len(kept) == 0 || len(seen["acked"]) == 0 || len(seen["deferred"]) == 0 {
		t.Errorf("the run proves nothing: %d kept, %d acknowledged, %d deferred", len(kept), len(seen["acked"]), len(seen["deferred"]))
	}
}

// crashed returns a copy of an open database's directory, which is what a kill would leave.
func crashed(t *testing.T, dir string) string {
	copied := t.TempDir()
	for _, path := range files(t, dir, "*") {
		// A checkpoint that is under way may rename its draft at any moment.
		if name := filepath.Base(path); name == ballastFile || name == checkpointFile+".new" {
			continue
		}
		data, err := os.ReadFile(path)
		check(t, err)
		to := filepath.Join(copied, filepath.Base(path))
		check(t, errors.Join(os.WriteFile(to, trimZeros(data), 0o600), os.Truncate(to, int64(len(data)))))
	}
	return copied
}

// trimZeros cuts off the part of a log that has not been written, which is most of it.
func trimZeros(data []byte) []byte {
	for page := make([]byte, 4096); bytes.HasSuffix(data, page); {
		data = data[:len(data)-len(page)]
	}
	return bytes.TrimRight(data, "\x00")
}

// overwrite replaces bytes of the largest file that matches, from the last place that holds a text.
func overwrite(t *testing.T, dir, pattern string, at, with []byte) {
	t.Helper()
	f, err := os.OpenFile(largest(t, dir, pattern), os.O_RDWR, 0)
	check(t, err)
	start := make([]byte, 1<<20)
	n, _ := f.ReadAt(start, 0)
	_, err = f.WriteAt(with, int64(bytes.LastIndex(start[:n], at)))
	check(t, errors.Join(err, f.Close()))
}

func TestATornWriteLosesOnlyItself(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fill(t, s, 0, 10, 1000)
	fill(t, s, 10, 15, 1000)
	lastKey := seqKey(recordKind, s.partition.id, 14)

	for name, tear := range map[string]func(t *testing.T, dir string){
		"in the write-ahead log": func(t *testing.T, dir string) { overwrite(t, dir, "*.mem", lastKey, make([]byte, 30)) },
		"in the value log, which is synced first": func(t *testing.T, dir string) {
			for seq := range uint64(5) {
				overwrite(t, dir, "*.mem", seqKey(recordKind, s.partition.id, 10+seq), make([]byte, 13))
			}
			overwrite(t, dir, "*.vlog", lastKey, make([]byte, 500))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := crashed(t, dir)
			tear(t, dir)
			check(t, os.WriteFile(filepath.Join(dir, confirmedFile), encodeConfirmed(1), 0o600))
			s := open(t, dir)
			fill(t, s, 10, 12, 500)
			check(t, s.Close())
			wantRange(t, drain(t, open(t, dir)), 0, 12)
		})
	}
}

func TestEmptyLogFilesDoNotStopAnOpen(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	fill(t, open(t, dir), 0, 10, 1000)
	dir = crashed(t, dir)
	for _, name := range []string{"00002.mem", "00003.mem", "000003.vlog"} {
		check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	wantRange(t, drain(t, open(t, dir)), 0, 10)
}

func TestAFirstStartThatIsKilledBeforeBadgerOpensStartsOver(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, upgradeFormat(dir, 0))
	_, err := prepareFiles(dir)
	check(t, err)
	s := open(t, dir)
	fill(t, s, 0, 3, 1000)
	wantRange(t, drain(t, s), 0, 3)
}

const straceProbe = "to watch system calls"

func TestWritesAndNewFileNamesAreSyncedBeforeTheyAreConfirmed(t *testing.T) {
	if childDir != "" {
		reclaimEvery = time.Hour // Its syncs are no step's.
		s := open(t, childDir)
		for n, size := range []int{1000, 1000, valueLogSize, 1000} {
			fmt.Println("begin")
			fill(t, s, n, n+1, size)
			fmt.Println("end")
		}
		c := consume(t, s)
		lease := receive(t, c, 1)
		fmt.Println("begin")
		check(t, c.Ack(t.Context(), receipts(lease)))
		fmt.Println("end")
		return
	}
	t.Parallel()
	need.Tool(t, straceProbe, "strace", "-o", os.DevNull, "true")
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	trace := filepath.Join(t.TempDir(), "trace")
	if out, err := child(t, dir, "strace", "-f", "-y", "-o", trace, "-e", "trace=msync,fsync,write").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	text, err := os.ReadFile(trace)
	check(t, err)

	// A log is known by the size of its mapping.
	var got []string
	for _, step := range regexp.MustCompile(`(?s)"begin\\n".*?"end\\n"`).FindAllString(string(text), -1) {
		var syncs []string
		for line := range strings.Lines(step) {
			switch {
			case strings.Contains(line, fmt.Sprintf(", %d, MS_SYNC", 2*valueLogSize)):
				syncs = append(syncs, "values")
			case strings.Contains(line, fmt.Sprintf(", %d, MS_SYNC", 2*memTableSize)):
				syncs = append(syncs, "keys")
			case strings.Contains(line, "fsync(") && strings.Contains(line, "<"+dir+">"):
				syncs = append(syncs, "names")
			}
		}
		got = append(got, strings.Join(slices.Compact(syncs), " "))
	}
	if want := []string{"names values keys", "values keys", "values keys names", "values keys", "values keys"}; !slices.Equal(got, want) {
		t.Errorf("the syncs of each step are %q; want %q", got, want)
	}
}

// After a kill the manifest's end may be unsynced, and Badger deletes the tables that only that end has replaced.
func TestAStartSyncsTheManifestBeforeItDeletesATable(t *testing.T) {
	if childDir != "" {
		open(t, childDir)
		return
	}
	t.Parallel()
	need.Tool(t, straceProbe, "strace", "-o", os.DevNull, "true")
	dir := formatOne(t)
	check(t, os.WriteFile(filepath.Join(dir, tableName(99)), nil, 0o600))
	trace := filepath.Join(t.TempDir(), "trace")
	if out, err := child(t, dir, "strace", "-f", "-y", "-o", trace, "-e", "trace=fsync,unlinkat").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	text, err := os.ReadFile(trace)
	check(t, err)
	before, _, deleted := strings.Cut(string(text), tableName(99))
	if !deleted || !strings.Contains(before, "/"+manifestFile+">") {
		t.Errorf("the calls are:\n%s", text)
	}
}

func TestAFailedSyncEndsTheProcessUnconfirmed(t *testing.T) {
	if childDir != "" {
		fmt.Println("confirmed:", open(t, childDir).Append(t.Context(), []*sdk.Record{numbered(0, 1000)}))
		return
	}
	t.Parallel()
	need.Tool(t, straceProbe, "strace", "-o", os.DevNull, "true")
	// The first msync is the value log's, whose failure Badger only logs.
	out, err := child(t, t.TempDir(), "strace", "-f", "-o", os.DevNull, "-e", "trace=msync", "-e", "inject=msync:error=EIO:when=1").CombinedOutput()
	if err == nil || bytes.Contains(out, []byte("confirmed")) || !bytes.Contains(out, []byte("curlf sync: input/output error")) {
		t.Errorf("the child ended with %v and said:\n%s", err, out)
	}
}
