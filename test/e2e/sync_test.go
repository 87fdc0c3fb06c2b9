package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestStoreIsSyncedBetweenARequestAndIts202(t *testing.T) {
	t.Parallel()
	needTool(t, "to see the system calls", "strace", "-D", "-o", os.DevNull, "true")
	const requests = 5
	// The memory store shows that the check can fail.
	for class, want := range map[string]bool{"badger": true, "memory": false} {
		t.Run(class, func(t *testing.T) {
			t.Parallel()
			// No processor runs, since its acknowledgements would be synced too.
			b := newBus(t, store("orders", class), `<proxy name="Orders"><target><inSequence>
				<property name="FORCE_SC_ACCEPTED" scope="axis2" value="true"/><store messageStore="orders"/>
			</inSequence></target></proxy>`)
			trace := filepath.Join(b.Dir, "trace")
			b.Wrapper = []string{"strace", "-D", "-f", "-y", "-o", trace, "-e", "trace=read,write,mmap,mremap,msync,fsync,fdatasync"}
			b.start()
			for _, body := range numbered(requests) {
				// On a reused connection net/http may read a request's first byte by itself.
				b.request(http.StatusAccepted, http.MethodPost, ordersPath, body, "Connection", "close")
			}

			dir, err := filepath.EvalSymlinks(b.Dir)
			check(t, err)
			var synced []bool
			await(t, "the trace to show every 202", func() bool {
				synced = syncsBeforeAnswers(parseTrace(readFile(t, trace)), filepath.Join(dir, ".esb/data"))
				return len(synced) == requests
			})
			if slices.Contains(synced, !want) {
				t.Errorf("synced before each 202: %v, want all %v", synced, want)
			}
		})
	}
}

// call is a finished system call, with the lines of the trace at which it began and ended.
type call struct {
	text         string
	began, ended int
}

func parseTrace(trace string) []call {
	var calls []call
	unfinished := map[string]call{}
	for i, line := range strings.Split(trace, "\n") {
		thread, text, _ := strings.Cut(line, " ")
		text = strings.TrimSpace(text)
		if start, cut := strings.CutSuffix(text, " <unfinished ...>"); cut {
			unfinished[thread] = call{text: start, began: i}
		} else if _, rest, cut := strings.Cut(text, " resumed>"); cut {
			calls = append(calls, call{unfinished[thread].text + rest, unfinished[thread].began, i})
		} else {
			calls = append(calls, call{text, i, i})
		}
	}
	return calls
}

var (
	mmapCall   = regexp.MustCompile(`^mmap\(\w+, (\d+), .*MAP_SHARED.*<(.+)>.*= 0x(\w+)$`)
	mremapCall = regexp.MustCompile(`^mremap\(0x(\w+), \d+, (\d+), .*= 0x(\w+)$`)
	msyncCall  = regexp.MustCompile(`^msync\(0x(\w+), \d+, MS_SYNC\s*\)\s+= 0$`)
	fsyncCall  = regexp.MustCompile(`^f(?:data)?sync\(\d+<(.+)>\s*\)\s+= 0$`)
)

// syncsBeforeAnswers says, for each 202, whether a sync of a file under dir began after its request
// was read and succeeded before the 202 began to be written.
func syncsBeforeAnswers(calls []call, dir string) (synced []bool) {
	number := func(text string, base int) uint64 { n, _ := strconv.ParseUint(text, base, 64); return n }
	mappings := map[uint64]uint64{}
	mapped := func(hex string) bool {
		for start, size := range mappings {
			if addr := number(hex, 16); start <= addr && addr < start+size {
				return true
			}
		}
		return false
	}
	var request call
	var syncs []call
	for _, c := range calls {
		if m := mmapCall.FindStringSubmatch(c.text); m != nil && strings.HasPrefix(m[2], dir+"/") {
			mappings[number(m[3], 16)] = number(m[1], 10)
		} else if m := mremapCall.FindStringSubmatch(c.text); m != nil && mapped(m[1]) {
			mappings[number(m[3], 16)] = number(m[2], 10)
		} else if m := msyncCall.FindStringSubmatch(c.text); m != nil && mapped(m[1]) {
			syncs = append(syncs, c)
		} else if m := fsyncCall.FindStringSubmatch(c.text); m != nil && strings.HasPrefix(m[1], dir+"/") {
			syncs = append(syncs, c)
		} else if strings.HasPrefix(c.text, "read(") && strings.Contains(c.text, `"POST `+ordersPath) {
			request = c
		} else if strings.HasPrefix(c.text, "write(") && strings.Contains(c.text, `"HTTP/1.1 202`) {
			synced = append(synced, request.text != "" && slices.ContainsFunc(syncs, func(s call) bool {
				return s.began > request.ended && s.ended < c.began
			}))
			request = call{}
		}
	}
	return synced
}

func TestTraceCheckAcceptsOnlyATimelySyncOfTheStore(t *testing.T) {
	t.Parallel()
	const (
		mmap    = "2 mmap(NULL, 4096, PROT_READ|PROT_WRITE, MAP_SHARED, 7</data/1.vlog>, 0) = 0x1000\n"
		request = `1 read(5<socket:[1]>, "POST /services/Orders HTTP/1.1\r\n"..., 4096) = 90` + "\n"
		answer  = `1 write(5<socket:[1]>, "HTTP/1.1 202 Accepted\r\n"..., 80) = 80` + "\n"
		msync   = "2 msync(0x1000, 4096, MS_SYNC) = 0\n"
		begins  = "2 msync(0x1000, 4096, MS_SYNC <unfinished ...>\n"
		ends    = "2 <... msync resumed>) = 0\n"
	)
	for trace, want := range map[string]bool{
		request + msync + answer:                                        true,
		request + begins + ends + answer:                                true,
		request + "2 fdatasync(7</data/log>) = 0\n" + answer:            true,
		msync + request + answer:                                        false,
		request + answer + msync:                                        false,
		begins + request + ends + answer:                                false,
		request + begins + answer + ends:                                false,
		request + "2 fsync(7</other/log>) = 0\n" + answer:               false,
		request + "2 fsync(7</data/log>) = -1 EIO\n" + answer:           false,
		request + strings.Replace(msync, "0x1", "0x9", 1) + answer:      false,
		request + strings.Replace(msync, "_SYNC", "_ASYNC", 1) + answer: false,
	} {
		if got := syncsBeforeAnswers(parseTrace(mmap+trace), "/data"); fmt.Sprint(got) != fmt.Sprint([]bool{want}) {
			t.Errorf("got %v, want [%v] for\n%s", got, want, trace)
		}
	}
}
