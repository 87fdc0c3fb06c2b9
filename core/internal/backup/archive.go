package backup

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// This file writes and reads the file that `esb data backup` makes. Every later release reads it.
//
// It is a line with its version, and then frames:
//
//	kind:1 length:4 payload checksum:4
//
// Numbers are big-endian. A checksum is the CRC-32C of the file up to there, without the earlier
// checksums, so a frame that is dropped or moved is found too. An entry is a frame with its name and
// any number of frames with its content. The last frame holds a summary, and only it makes the archive whole.
//
// It is no tar file, since that needs each entry's size first, and no zip file, since that checks
// an entry only after all of it has been used.

const (
	// archiveVersion is the format that is written, and the latest that is read.
	archiveVersion = 1
	// archiveMagic is how every archive starts. Its version and a new line follow.
	archiveMagic = "esb backup "

	headSize     = 5
	checksumSize = 4
	// maxPayload bounds the memory that reading takes.
	maxPayload = 1 << 20
	// chunkSize is the most content that is written to one frame.
	chunkSize = 256 << 10
)

// entryKind says what an entry is.
type entryKind byte

// The kinds of entry. Each has a name that is a path in a data directory.
const (
	File   entryKind = 'F'
	Folder entryKind = 'D'
	// Export is a store plugin's folder, as that plugin exported it.
	Export entryKind = 'X'

	content entryKind = 'C'
	end     entryKind = 'Z'
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// archiveWriter writes an archive.
type archiveWriter struct {
	to       io.Writer
	checksum uint32
	// frame is the buffer in which each frame is put together.
	frame []byte
}

// newArchiveWriter writes the heading.
func newArchiveWriter(to io.Writer) (*archiveWriter, error) {
	heading := fmt.Appendf(nil, "%s%d\n", archiveMagic, archiveVersion)
	_, err := to.Write(heading)
	return &archiveWriter{to: to, checksum: crc32.Checksum(heading, castagnoli)}, err
}

// Add writes an entry with all that the reader has.
func (w *archiveWriter) Add(kind entryKind, name string, from io.Reader) error {
	if err := checkName(name); err != nil {
		return err
	}
	if err := w.write(kind, []byte(name)); err != nil {
		return err
	}
	_, err := io.Copy(contentWriter{w}, from)
	return err
}

type contentWriter struct{ *archiveWriter }

func (w contentWriter) Write(p []byte) (int, error) {
	for done := 0; done < len(p); done += chunkSize {
		if err := w.write(content, p[done:min(done+chunkSize, len(p))]); err != nil {
			return done, err
		}
	}
	return len(p), nil
}

// Finish makes the archive whole.
func (w *archiveWriter) Finish(summary []byte) error { return w.write(end, summary) }

func (w *archiveWriter) write(kind entryKind, payload []byte) error {
	if len(payload) > maxPayload {
		return errors.New("a backup's summary can be at most 1 MiB")
	}
	w.frame = append(w.frame[:0], byte(kind))
	w.frame = binary.BigEndian.AppendUint32(w.frame, uint32(len(payload)))
	w.frame = append(w.frame, payload...)
	w.checksum = crc32.Update(w.checksum, castagnoli, w.frame)
	w.frame = binary.BigEndian.AppendUint32(w.frame, w.checksum)
	_, err := w.to.Write(w.frame)
	return err
}
