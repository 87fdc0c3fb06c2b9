package backup

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// What is wrong with an archive. Each follows the file's name in a sentence.
var (
	errNotArchive     = errors.New("is not an esb backup")
	errNewer          = errors.New("is from a newer release")
	errCutShort       = errors.New("is cut short")
	errArchiveDamaged = errors.New("is damaged")
)

// archiveReader reads an archive. It hands out no byte that has not passed its checksum.
type archiveReader struct {
	from     *bufio.Reader
	checksum uint32
	// offset is how much of the file has been checked.
	offset int64
	buffer []byte

	// kind and payload are those of the frame that was read last. Reading content shortens payload.
	kind    entryKind
	payload []byte
	// inEntry is set once Next has returned an entry.
	inEntry bool
	err     error
}

// newArchiveReader reads the heading.
func newArchiveReader(from io.Reader) (*archiveReader, error) {
	r := &archiveReader{from: bufio.NewReader(from), kind: content}
	heading, err := r.from.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	number, isArchive := strings.CutPrefix(string(heading), archiveMagic)
	version, _ := strconv.Atoi(strings.TrimSuffix(number, "\n"))
	switch {
	case errors.Is(err, io.EOF) && (isArchive || strings.HasPrefix(archiveMagic, string(heading))):
		return nil, errCutShort
	case !isArchive || version < 1:
		return nil, errNotArchive
	case version > archiveVersion:
		return nil, fmt.Errorf("%w: it has format %d, and this esb reads up to %d; use the release that wrote it", errNewer, version, archiveVersion)
	}
	r.checksum = crc32.Checksum(heading, castagnoli)
	r.offset = int64(len(heading))
	return r, nil
}

// Next passes over what is left of an entry, and returns the next. Its name is a clean path that
// stays inside a directory. Next returns [io.EOF] only once the whole archive has been found intact.
func (r *archiveReader) Next() (entryKind, string, error) {
	if _, err := io.Copy(io.Discard, r); err != nil {
		return 0, "", err
	}
	if r.kind == end {
		return 0, "", io.EOF
	}
	kind, name := r.kind, string(r.payload)
	r.kind = content
	r.payload = nil
	r.inEntry = true
	return kind, name, nil
}

// Read reads the content of the entry that Next returned.
func (r *archiveReader) Read(p []byte) (int, error) {
	for r.err == nil && r.kind == content && len(r.payload) == 0 {
		r.err = r.readFrame()
	}
	if r.err != nil {
		return 0, r.err
	}
	if r.kind != content {
		return 0, io.EOF
	}
	n := copy(p, r.payload)
	r.payload = r.payload[n:]
	return n, nil
}

// Err returns what has been found wrong with the archive, if anything.
func (r *archiveReader) Err() error { return r.err }

// Summary is what [archiveWriter.Finish] was given, once Next has returned [io.EOF].
func (r *archiveReader) Summary() []byte { return r.payload }

// Offset is how many bytes of the archive have been read.
func (r *archiveReader) Offset() int64 { return r.offset }

func (r *archiveReader) readFrame() error {
	var head [headSize]byte
	if err := r.fill(head[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(head[1:])
	if size > maxPayload {
		return r.damaged("a part has an impossible length")
	}
	r.buffer = slices.Grow(r.buffer[:0], int(size)+checksumSize)[:size+checksumSize]
	if err := r.fill(r.buffer); err != nil {
		return err
	}
	r.kind = entryKind(head[0])
	r.payload = r.buffer[:size]
	r.checksum = crc32.Update(r.checksum, castagnoli, head[:])
	r.checksum = crc32.Update(r.checksum, castagnoli, r.payload)
	if r.checksum != binary.BigEndian.Uint32(r.buffer[size:]) {
		return r.damaged("it fails its checksum")
	}
	r.offset += int64(headSize + len(r.buffer))
	return r.checkFrame()
}

func (r *archiveReader) checkFrame() error {
	switch r.kind {
	case File, Folder, Export:
		if err := checkName(string(r.payload)); err != nil {
			return r.damaged(err.Error())
		}
	case content:
		if !r.inEntry {
			return r.damaged("it has content before its first entry")
		}
	case end:
		_, err := r.from.ReadByte()
		if err == nil {
			return r.damaged("it goes on past its end")
		}
		if !errors.Is(err, io.EOF) {
			return err
		}
	default:
		return r.damaged("a part is of no known kind")
	}
	return nil
}

func (r *archiveReader) fill(p []byte) error {
	_, err := io.ReadFull(r.from, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}

func (r *archiveReader) damaged(problem string) error {
	return fmt.Errorf("%w after byte %d: %s", errArchiveDamaged, r.offset, problem)
}

func checkName(name string) error {
	if !filepath.IsLocal(name) || path.Clean(name) != name || name == "." || strings.ContainsRune(name, 0) {
		return fmt.Errorf("%.100q is no path inside a data directory", name)
	}
	return nil
}
