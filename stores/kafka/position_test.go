package kafka

import (
	"testing"

	"github.com/IBM/sarama"
)

func FuzzParsePosition(f *testing.F) {
	for _, seed := range []string{"", "12", "-1", pinnedPositionText, pinnedPositionText + " more", "esb1 1 1 00 1", "esb2 12"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, ok := parsePosition(text)
		if !ok {
			return
		}
		again, ok := parsePosition(p.String())
		if !ok || again != p || p.offset < 0 {
			t.Fatalf("%q is read as %v, and that as %v", text, p, again)
		}
	})
}

func TestOnlyOurMetadataForTheSameOffsetIsBelieved(t *testing.T) {
	for name, c := range map[string]struct {
		block sarama.OffsetFetchResponseBlock
		want  position
	}{
		"ours":             {sarama.OffsetFetchResponseBlock{Offset: 12, LeaderEpoch: 3, Metadata: pinnedPositionText}, pinnedPosition},
		"of 9e36574":       {sarama.OffsetFetchResponseBlock{Offset: 12, LeaderEpoch: -1}, bareOffset(12)},
		"moved by a tool":  {sarama.OffsetFetchResponseBlock{Offset: 5, LeaderEpoch: -1, Metadata: pinnedPositionText}, bareOffset(5)},
		"another client's": {sarama.OffsetFetchResponseBlock{Offset: 12, LeaderEpoch: 4, Metadata: "12"}, position{offset: 12, epoch: 4}},
	} {
		if got := committedPosition(&c.block); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
