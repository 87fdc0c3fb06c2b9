package kafka

import (
	"context"

	"github.com/IBM/sarama"
)

// extent is a partition's oldest offset, and the one after its newest.
type extent struct{ oldest, end int64 }

func (l *link) extents(ctx context.Context, places ...place) (map[place]extent, error) {
	oldest, err := l.offsets(ctx, sarama.OffsetOldest, places...)
	if err != nil {
		return nil, err
	}
	ends, err := l.offsets(ctx, sarama.OffsetNewest, places...)
	if err != nil {
		return nil, err
	}
	extents := map[place]extent{}
	for _, p := range places {
		extents[p] = extent{oldest[p], ends[p]}
	}
	return extents, nil
}

// offsets returns the oldest offset of each partition, or the one after its newest. It asks each
// leader once, where sarama's client would ask once for each partition.
func (l *link) offsets(ctx context.Context, which int64, places ...place) (map[place]int64, error) {
	offsets := map[place]int64{}
	err := retry(ctx, func() error {
		led := map[*sarama.Broker][]place{}
		for _, p := range places {
			leader, err := l.client.Leader(p.topic, p.partition)
			if err != nil {
				return err
			}
			led[leader] = append(led[leader], p)
		}
		for leader, places := range led {
			err := l.listOffsets(leader, which, places, offsets)
			if err != nil {
				return err
			}
		}
		return nil
	})
	return offsets, err
}

func (l *link) listOffsets(leader *sarama.Broker, which int64, places []place, into map[place]int64) error {
	request := sarama.NewOffsetRequest(l.version)
	for _, p := range places {
		request.AddBlock(p.topic, p.partition, which, 1)
	}
	response, err := leader.GetAvailableOffsets(request)
	if err != nil {
		_ = leader.Close()
		_ = l.client.RefreshMetadata(places[0].topic)
		return err
	}
	for _, p := range places {
		block := response.GetBlock(p.topic, p.partition)
		if block == nil {
			return sarama.ErrIncompleteResponse
		}
		if block.Err != sarama.ErrNoError {
			_ = l.client.RefreshMetadata(p.topic)
			return block.Err
		}
		into[p] = block.Offset
	}
	return nil
}
