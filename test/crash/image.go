package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/internal/harness"
)

const imageSize = "256m"

// image is an ext4 file system in a file. The file stands for a disk: it has what was synced or
// written back, and nothing that is only in the kernel's cache of the mounted file system.
type image struct {
	// dir has the file, the mount point and the holder's log.
	dir    string
	number int
	// holder keeps the mount namespace, which no other process is in. The mount ends with it.
	holder *harness.Process
	// root is where the mounted file system is reached from outside the namespace.
	root string
}

func newImage(dir string) (*image, error) {
	i := &image{dir: dir}
	// Lazy initialisation would write to the image in the background.
	err := command("mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-E", "lazy_itable_init=0,lazy_journal_init=0", i.file(), imageSize)
	if err != nil {
		return nil, fmt.Errorf("%w: power cuts need mkfs.ext4: %w", launch.ErrUnavailable, err)
	}
	return i, nil
}

func (i *image) file() string { return filepath.Join(i.dir, fmt.Sprintf("disk-%d.img", i.number)) }

// mount replays the journal, as a boot after a power cut does.
func (i *image) mount() error {
	point := filepath.Join(i.dir, "disk")
	if err := os.MkdirAll(point, 0o700); err != nil {
		return err
	}
	const script = `mount -t ext4 -o loop "$0" "$1" && echo msg=ready && exec sleep infinity`
	holder, err := harness.Start(exec.Command("unshare", "--mount", "--propagation", "private", "sh", "-c", script, i.file(), point), i.dir)
	if err == nil {
		i.holder = holder
		i.root = fmt.Sprintf("/proc/%d/root%s", holder.PID(), point)
		_, err = holder.Ready()
	}
	// Only the first mount says something about the machine. A later one that fails is a failure.
	if err != nil && i.number == 0 {
		return fmt.Errorf("%w: power cuts need Linux, unshare, root and a loop device: %w", launch.ErrUnavailable, err)
	}
	return err
}

func (i *image) unmount() {
	if i.holder != nil {
		i.holder.Kill()
	}
}

func (i *image) discard() error {
	i.unmount()
	return os.Remove(i.file())
}

// copy returns the disk as it was at one moment. The kernel may commit its journal at any time, and a
// copy made across that is a disk that never was, so it is compared and made again.
func (i *image) copy() (*image, error) {
	next := &image{dir: i.dir, number: i.number + 1}
	var err error
	for range 10 {
		if err := command("cp", "--sparse=always", i.file(), next.file()); err != nil {
			return nil, err
		}
		err = command("cmp", i.file(), next.file())
		if err == nil {
			return next, nil
		}
	}
	return nil, fmt.Errorf("the image does not come to rest: %w", err)
}

// writeSomePages writes a random half of the unsynced pages to the disk, as the kernel is free to.
func (i *image) writeSomePages(seed uint64) error {
	random := rand.New(rand.NewPCG(seed, 0))
	err := filepath.WalkDir(i.root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return writeSomePagesOf(path, random)
	})
	if err != nil {
		return err
	}
	// A page in a new block counts only once the journal is committed, which the sync of a new file does.
	other, err := os.CreateTemp(i.root, "")
	if err != nil {
		return err
	}
	return errors.Join(other.Sync(), other.Close(), os.Remove(other.Name()))
}

func writeSomePagesOf(path string, random *rand.Rand) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	page := int64(os.Getpagesize())
	for offset := int64(0); offset < info.Size(); offset += page {
		if random.IntN(2) == 0 {
			continue
		}
		if err := writeBack(file, offset, page); err != nil {
			return err
		}
	}
	return nil
}

// command runs a tool, and puts its output into the error.
func command(name string, args ...string) error {
	out, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, out)
	}
	return nil
}
