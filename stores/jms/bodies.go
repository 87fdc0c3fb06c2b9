package jms

import (
	"errors"
	"fmt"
	"os"

	"github.com/esb/esb/stores/jms/internal/openwire"
)

const maxWaitingBytes = 16 << 20

// bodyFile takes the bodies of waiting messages beyond maxWaitingBytes. The file has no name, so no crash
// can leave it behind. The broker has the messages too, so nothing is synced.
type bodyFile struct {
	dir      string
	inMemory int
	file     *os.File
	size     int64
	places   map[*openwire.Message]bodyPlace
}

type bodyPlace struct {
	offset int64
	size   int
}

// put leaves the body in memory if there is room there, or an error.
func (b *bodyFile) put(m *openwire.Message) error {
	if b.inMemory+len(m.Body) <= maxWaitingBytes {
		b.inMemory += len(m.Body)
		return nil
	}
	if b.file == nil {
		file, err := os.CreateTemp(b.dir, "read-ahead-")
		if err != nil {
			return err
		}
		if err := os.Remove(file.Name()); err != nil {
			return errors.Join(err, file.Close())
		}
		b.file = file
		b.places = map[*openwire.Message]bodyPlace{}
	}
	if _, err := b.file.WriteAt(m.Body, b.size); err != nil {
		return err
	}
	b.places[m] = bodyPlace{offset: b.size, size: len(m.Body)}
	b.size += int64(len(m.Body))
	m.Body = nil
	return nil
}

// restore undoes put.
func (b *bodyFile) restore(m *openwire.Message) error {
	place, ok := b.places[m]
	if !ok {
		return nil
	}
	m.Body = make([]byte, place.size)
	if _, err := b.file.ReadAt(m.Body, place.offset); err != nil {
		return fmt.Errorf("a message that was read ahead: %w", err)
	}
	return nil
}

func (b *bodyFile) close() {
	if b.file != nil {
		_ = b.file.Close() // Nothing in it is needed any more.
	}
	b.file = nil
	b.places = nil
}
