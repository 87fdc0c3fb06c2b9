package kafka

import (
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strconv"

	"github.com/IBM/sarama"
)

// noEpoch stands for a leader epoch that is not known.
const noEpoch = -1

// noTopicID is all that Kafka's protocol before 2.8 tells of a topic's identity.
var noTopicID sarama.Uuid

// position is an offset, with what is known of the log before it. An offset alone is not enough:
// Kafka gives it to another record once a partition has lost its tail, or a topic is made again.
type position struct {
	offset  int64
	topicID sarama.Uuid
	// epoch is the leader epoch in which the record before the offset was written, as in KIP-320.
	epoch int32
	// checksum is that record's, or 0 if it is not known. It tells topics apart where IDs cannot.
	checksum uint64
}

// bareOffset is a position that cannot be checked.
func bareOffset(offset int64) position { return position{offset: offset, epoch: noEpoch} }

// positionFormat is stored as the metadata of a commit, and in the state topic. It starts with its version.
const positionFormat = "esb1 %d %d %x %x"

func (p position) String() string {
	return fmt.Sprintf(positionFormat, p.offset, p.epoch, p.topicID[:], p.checksum)
}

// parsePosition also reads a number alone, which is what release 9e36574 saved.
func parsePosition(text string) (p position, ok bool) {
	offset, err := strconv.ParseInt(text, 10, 64)
	if err == nil {
		return bareOffset(offset), offset >= 0
	}
	var id []byte
	_, err = fmt.Sscanf(text, positionFormat, &p.offset, &p.epoch, &id, &p.checksum)
	copy(p.topicID[:], id)
	return p, err == nil && p.offset >= 0 && p.String() == text
}

func parseTopicID(text string) (id sarama.Uuid, ok bool) {
	raw, err := hex.DecodeString(text)
	copy(id[:], raw)
	return id, err == nil && len(raw) == len(id)
}

// committedPosition reads a group's offset. Other clients write metadata of their own, and a tool
// that moves the offset may leave ours behind.
func committedPosition(block *sarama.OffsetFetchResponseBlock) position {
	p, ok := parsePosition(block.Metadata)
	if ok && p.offset == block.Offset && p.String() == block.Metadata {
		return p
	}
	return position{offset: block.Offset, epoch: block.LeaderEpoch}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum is of a record's time and content, which compaction leaves as they are.
func (f fetched) checksum() uint64 {
	sum := crc32.Update(0, castagnoli, f.Key)
	sum = crc32.Update(sum, castagnoli, f.Value)
	for _, h := range f.Headers {
		sum = crc32.Update(sum, castagnoli, h.Key)
		sum = crc32.Update(sum, castagnoli, h.Value)
	}
	return uint64(f.at.UnixMilli())<<32 | uint64(sum)
}
