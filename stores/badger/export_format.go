package badger

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/stores/internal/queue"
)

// An export is a line with its version, and then items up to one with an empty key:
//
//	key length, value length, expiry in Unix seconds or 0: varints; key value
//
// The items are keys of the database: marks, parts of records, their attempts and the places of deferred
// ones in any order. Of a place only the due time counts, by the clock whose reading is under 'c'. Then
// come, for each queue, its name under 'n' partition:4, and its contents with no checksum.
//
// Backups hold this format, so every later release reads it. Version 1 had nothing of attempts or deferred
// records. It has no checksum, since a backup has one over all that it holds.
const (
	exportVersion = 2
	exportHeading = "esb badger export %d\n"
	nameKind      = 'n'
	clockKind     = 'c'

	maxExportKey = 256
	// maxExportValue is above any part of a record, and above any queue's contents.
	maxExportValue = 64 << 20
)

// exportWriter relies on its buffer to keep the first error.
type exportWriter struct{ out *bufio.Writer }

func newExportWriter(out *bufio.Writer) *exportWriter {
	_, _ = fmt.Fprintf(out, exportHeading, exportVersion)
	return &exportWriter{out}
}

func (w *exportWriter) write(key, value []byte, expiresAt uint64) error {
	head := binary.AppendUvarint(w.out.AvailableBuffer(), uint64(len(key)))
	head = binary.AppendUvarint(head, uint64(len(value)))
	head = binary.AppendUvarint(head, expiresAt)
	_, _ = w.out.Write(append(head, key...))
	_, err := w.out.Write(value)
	return err
}

func (w *exportWriter) writeQueue(key []byte, name string, c queue.Contents) error {
	if err := w.write(prefix(nameKind, partitionOf(key)), []byte(name), 0); err != nil {
		return err
	}
	return w.write(key, encodeContents(c), 0)
}

func (w *exportWriter) writeClock(r queue.Reading) error {
	if r == (queue.Reading{}) {
		return nil
	}
	return w.write([]byte{clockKind}, appendReading(nil, r), 0)
}

func (w *exportWriter) close() error {
	if err := w.write(nil, nil, 0); err != nil {
		return err
	}
	return w.out.Flush()
}

var errBadExport = errors.New("the Badger store's export is damaged")

// readExport visits each item. It fails for an export that is cut short, or of a later release.
func readExport(from io.Reader, visit func(*badger.Entry) error) error {
	in := bufio.NewReaderSize(from, 256<<10)
	heading, err := in.ReadSlice('\n')
	if err != nil {
		return unexpectedEnd(err)
	}
	var version int
	if _, err := fmt.Sscanf(string(heading), exportHeading, &version); err != nil {
		return errBadExport
	}
	if version > exportVersion {
		return fmt.Errorf("the Badger store's export has format %d, and this release reads up to %d; use the newer esb that wrote it", version, exportVersion)
	}
	for {
		e, err := readExportItem(in)
		if err != nil {
			return unexpectedEnd(err)
		}
		if len(e.Key) == 0 {
			return nil
		}
		if err := visit(e); err != nil {
			return err
		}
	}
}

func readExportItem(in *bufio.Reader) (*badger.Entry, error) {
	var numbers [3]uint64
	for i := range numbers {
		number, err := binary.ReadUvarint(in)
		if err != nil {
			return nil, err
		}
		numbers[i] = number
	}
	keyLen, valueLen := numbers[0], numbers[1]
	if keyLen > maxExportKey || valueLen > maxExportValue {
		return nil, errBadExport
	}
	data := make([]byte, keyLen+valueLen)
	_, err := io.ReadFull(in, data)
	return &badger.Entry{Key: data[:keyLen:keyLen], Value: data[keyLen:], ExpiresAt: numbers[2]}, err
}

func unexpectedEnd(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the Badger store's export is cut short: %w", io.ErrUnexpectedEOF)
	}
	return err
}
