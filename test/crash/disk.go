package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/internal/harness"
)

const diskSize = "384m"

// mountDisk makes a small file system in a user namespace. A process of its own keeps it through esb's restarts.
func (r *rig) mountDisk() error {
	disk := filepath.Join(r.dir, "disk")
	if err := os.Mkdir(disk, 0o700); err != nil {
		return err
	}
	script := `mount -t tmpfs -o size=` + diskSize + ` tmpfs "$0" && echo msg=ready && exec sleep infinity`
	holder, err := harness.Start(exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", script, disk), r.dir)
	if err == nil {
		r.closers = append(r.closers, holder.Kill)
		_, err = holder.Ready()
	}
	if err != nil {
		return fmt.Errorf("%w: a small disk needs Linux, unshare and user namespaces: %w", launch.ErrUnavailable, err)
	}
	r.setData(fmt.Sprintf("/proc/%d/root%s/data", holder.PID(), disk))
	return nil
}

// mountImage is mountDisk for a run with power cuts.
func (r *rig) mountImage() error {
	first, err := newImage(r.dir)
	if err != nil {
		return err
	}
	r.closers = append(r.closers, func() { r.image.unmount() })
	return r.useImage(first)
}

// fillDisk takes all the room, as another program might, and gives it back.
func (r *rig) fillDisk() error {
	filler, err := os.Create(filepath.Join(filepath.Dir(r.data), "filler"))
	if err != nil {
		return err
	}
	for block := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(block)
	}
	if errors.Is(err, syscall.ENOSPC) {
		err = nil
	}
	r.last()
	return errors.Join(err, filler.Close(), os.Remove(filler.Name()))
}

// lastFile returns Badger's newest write-ahead log or value log.
func (r *rig) lastFile() (string, error) {
	pattern := []string{"*.mem", "*.vlog"}[r.random.IntN(2)]
	files, err := filepath.Glob(filepath.Join(r.data, "stores", "badger", pattern))
	if len(files) == 0 {
		return "", errors.Join(fmt.Errorf("the store has no file %s", pattern), err)
	}
	return files[len(files)-1], nil
}

func (r *rig) addEmptyFile() error {
	last, err := r.lastFile()
	if err != nil {
		return err
	}
	digits, extension, _ := strings.Cut(filepath.Base(last), ".")
	n, err := strconv.Atoi(digits)
	return errors.Join(err, os.WriteFile(filepath.Join(filepath.Dir(last), fmt.Sprintf("%0*d.%s", len(digits), n+1, extension)), nil, 0o600))
}

// tearWrite puts the start of an entry, and then noise, after a log's last whole entry.
func (r *rig) tearWrite() error {
	last, err := r.lastFile()
	if err != nil {
		return err
	}
	log, err := os.ReadFile(last)
	if err != nil {
		return err
	}
	start, end := lastEntry(log)
	torn := log[start : start+int(r.random.Float64()*float64(end-start))]
	torn = binary.LittleEndian.AppendUint64(torn[:len(torn):len(torn)], r.random.Uint64())
	file, err := os.OpenFile(last, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(torn, int64(end))
	return errors.Join(err, file.Close())
}

// lastEntry walks a Badger log. After a header of 20 bytes, each entry has two bytes of flags, three
// varints (the lengths of key and value, and an expiry), the key, the value and a checksum.
func lastEntry(log []byte) (start, end int) {
	start, end = min(20, len(log)), min(20, len(log))
	for castagnoli := crc32.MakeTable(crc32.Castagnoli); ; {
		at, size := end+2, uint64(0)
		for field := 0; field < 3 && at < len(log); field++ {
			value, n := binary.Uvarint(log[at:])
			if at += max(n, 1); field < 2 {
				size += min(value, 1<<32)
			}
		}
		at += int(size) //nolint:gosec // it is under 1<<34
		if size == 0 || at+crc32.Size > len(log) || crc32.Checksum(log[end:at], castagnoli) != binary.BigEndian.Uint32(log[at:]) {
			return start, end
		}
		start, end = end, at+crc32.Size
	}
}
