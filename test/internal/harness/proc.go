package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Descendants lists the living processes under this one.
func (p *Process) Descendants() ([]int, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	children := map[int][]int{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if s := status(pid); s.alive() {
				children[s.number("PPid")] = append(children[s.number("PPid")], pid)
			}
		}
	}
	found := children[p.PID()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found, nil
}

// AnonymousMemory is the sum of RssAnon, in bytes, over the process and its descendants. It leaves
// out mapped files, which the kernel can take back.
func (p *Process) AnonymousMemory() (int64, error) {
	pids, err := p.Descendants()
	var total int64
	for _, pid := range append(pids, p.PID()) {
		total += int64(status(pid).number("RssAnon")) << 10
	}
	return total, err
}

// ResidentMemory is like AnonymousMemory with mapped files, of which a shared page counts once (Pss).
func (p *Process) ResidentMemory() (total int64) {
	pids, _ := p.Descendants() // Without /proc the total is 0.
	for _, pid := range append(pids, p.PID()) {
		rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		total += int64(procStatus(rollup).number("Pss")) << 10
	}
	return total
}

// CPUTime is the user and system time of the process and its living descendants.
func (p *Process) CPUTime() (total time.Duration) {
	pids, _ := p.Descendants() // Without /proc the total is 0.
	for _, pid := range append(pids, p.PID()) {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		// After the name in brackets, these are the 12th and 13th fields, in hundredths of a second.
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 12 {
			for _, field := range fields[11:13] {
				ticks, _ := strconv.Atoi(field)
				total += time.Duration(ticks) * 10 * time.Millisecond
			}
		}
	}
	return total
}

// OpenFiles counts the files and connections that the process and its descendants hold.
func (p *Process) OpenFiles() (int, error) {
	pids, err := p.Descendants()
	total := 0
	for _, pid := range append(pids, p.PID()) {
		files, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)) // One that has just ended holds none.
		total += len(files)
	}
	return total, err
}

// Freeze sends SIGSTOP to the process and its descendants. Thaw wakes them, and is never nil.
func (p *Process) Freeze() (thaw func(), err error) {
	pids, err := p.Descendants()
	pids = append(pids, p.PID())
	for _, pid := range pids {
		err = errors.Join(err, syscall.Kill(pid, syscall.SIGSTOP))
	}
	return sync.OnceFunc(func() {
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGCONT) // It fails only if the process has ended.
		}
	}), err
}

// IsFrozen says whether all the process's threads have stopped. On a busy machine some run on for a
// while after [Process.Freeze].
func (p *Process) IsFrozen() bool {
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.PID()))
	return err == nil && !slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		id, _ := strconv.Atoi(thread.Name())
		return status(id).word("State") != "T"
	})
}

// Alive says whether a process runs. One that has ended and waits to be reaped does not.
func Alive(pid int) bool { return status(pid).alive() }

// procStatus is the text of /proc/PID/status, or empty if the process is gone.
type procStatus string

func status(pid int) procStatus {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return procStatus(data)
}

func (s procStatus) word(key string) (word string) {
	_, rest, _ := strings.Cut(string(s), "\n"+key+":")
	_, _ = fmt.Sscan(rest, &word) // An absent key reads as empty.
	return word
}

func (s procStatus) number(key string) int {
	n, _ := strconv.Atoi(s.word(key))
	return n
}

// The first thread turns zombie before the others have ended and let go of the process's files.
func (s procStatus) alive() bool {
	return s != "" && (s.word("State") != "Z" || s.number("Threads") > 1)
}
