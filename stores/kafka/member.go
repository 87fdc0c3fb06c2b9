package kafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

// member is a store's one place in its consumer group. All the store's consumers share it, and it
// outlasts the last by a session timeout: if each revoked consumer left and its successor joined,
// two nodes would rebalance each other for ever.
type member struct {
	store *store

	// mu also guards the consumers and the session's partitions.
	mu        sync.Mutex
	changed   signal
	consumers map[*consumer]bool
	idleSince time.Time
	closed    bool
	session   *session
	id        string
	// quit interrupts the current stay in the group, and left is closed once that has ended.
	quit context.CancelCauseFunc
	left chan struct{}
}

var errIdle = errors.New("no consumer is left")

// run keeps the store in its group whenever it has consumers, until the link ends.
func (m *member) run(l *link) {
	defer func() { m.dismiss(context.Cause(l.ctx)) }()
	var reported string
	for l.ctx.Err() == nil {
		m.mu.Lock()
		if m.closed || len(m.consumers) == 0 {
			changed := m.changed.next()
			m.mu.Unlock()
			select {
			case <-changed:
			case <-l.ctx.Done():
			}
			continue
		}
		ctx, quit := context.WithCancelCause(l.ctx)
		left := make(chan struct{})
		m.quit, m.left = quit, left
		m.mu.Unlock()

		err := m.stay(ctx, l)
		quit(err)
		wanted := !isAny(context.Cause(ctx), errIdle, errClosed) && l.ctx.Err() == nil
		if wanted && !passing(err) {
			if err = l.explain(err); err.Error() != reported {
				reported = err.Error()
				l.log.Error("cannot consume from Kafka; trying again", "group", l.group, "error", err)
			}
			l.warnings.set(ofConsuming, "cannot consume: "+l.reason(err))
			m.dismiss(err)
		}
		if !wanted {
			l.warnings.set(ofConsuming)
		}
		// A node that cannot read must not keep partitions from those that can.
		if !wanted || forbidden(err) {
			m.leave(l)
		}
		close(left)
		if wanted && passing(err) {
			sleep(l.ctx, retryPause)
		} else if wanted {
			sleep(l.ctx, time.Second)
		}
	}
}

// coordinator opens a connection of its own, on which nothing holds up heartbeats and commits.
func (l *link) coordinator(ctx context.Context) (*sarama.Broker, error) {
	known, err := within(ctx, func() (*sarama.Broker, error) {
		if err := l.client.RefreshCoordinator(l.group); err != nil {
			return nil, err
		}
		return l.client.Coordinator(l.group)
	})
	if err != nil {
		return nil, err
	}
	c := l.config(ctx)
	c.Net.ReadTimeout += l.rebalanceTimeout()
	b := sarama.NewBroker(known.Addr())
	return b, b.Open(c)
}

func (s *settings) rebalanceTimeout() time.Duration { return max(s.sessionTimeout, 10*time.Second) }

// stay runs one session after another until something other than a rebalance ends one.
func (m *member) stay(ctx context.Context, l *link) error {
	b, err := l.coordinator(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = b.Close() }()
	for ctx.Err() == nil {
		s, err := m.join(l, b)
		if err == nil {
			err = s.run(ctx)
		}
		if errors.Is(err, sarama.ErrUnknownMemberId) {
			m.id = ""
		} else if !isAny(err, errRebalance, sarama.ErrRebalanceInProgress, sarama.ErrIllegalGeneration, sarama.ErrMemberIdRequired) {
			return err
		}
	}
	return context.Cause(ctx)
}

func (m *member) join(l *link, b *sarama.Broker) (*session, error) {
	layout := *l.layout.Load()
	strategy := sarama.NewBalanceStrategyRange() // which Java's consumer also offers
	join := &sarama.JoinGroupRequest{
		Version: 4, GroupId: l.group, MemberId: m.id, ProtocolType: "consumer",
		SessionTimeout: int32(l.sessionTimeout.Milliseconds()), RebalanceTimeout: int32(l.rebalanceTimeout().Milliseconds()),
	}
	if !l.version.IsAtLeast(sarama.V2_2_0_0) {
		join.Version = 3
	}
	if err := join.AddGroupProtocolMetadata(strategy.Name(), &sarama.ConsumerGroupMemberMetadata{Topics: slices.Sorted(maps.Keys(layout))}); err != nil {
		return nil, err
	}
	joined, err := b.JoinGroup(join)
	if err != nil {
		return nil, err
	}
	if joined.Err == sarama.ErrNoError || joined.Err == sarama.ErrMemberIdRequired {
		m.id = joined.MemberId
	}
	if err := failed(joined.Err); err != nil {
		return nil, err
	}
	request := &sarama.SyncGroupRequest{Version: 2, GroupId: l.group, GenerationId: joined.GenerationId, MemberId: m.id}
	if joined.LeaderId == m.id {
		if err := l.assign(strategy, joined, request); err != nil {
			return nil, err
		}
	}
	asked := time.Now()
	synced, err := b.SyncGroup(request)
	if err != nil {
		return nil, err
	}
	if err := failed(synced.Err); err != nil {
		return nil, err
	}
	s := &session{link: l, m: m, broker: b, id: m.id, generation: joined.GenerationId, joinedWith: layout, heard: asked}
	if len(synced.MemberAssignment) > 0 {
		assigned, err := synced.GetMemberAssignment()
		if err != nil {
			return nil, err
		}
		for topic, partitions := range assigned.Topics {
			for _, partition := range partitions {
				s.places = append(s.places, place{topic, partition})
			}
		}
	}
	return s, nil
}

// assign shares out the partitions, as the group's leader must.
func (l *link) assign(strategy sarama.BalanceStrategy, joined *sarama.JoinGroupResponse, request *sarama.SyncGroupRequest) error {
	members, err := joined.GetMembers()
	if err != nil {
		return err
	}
	topics := map[string][]int32{}
	for _, member := range members {
		for _, topic := range member.Topics {
			if topics[topic], err = l.client.Partitions(topic); err != nil && !errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
				return err
			}
		}
	}
	plan, err := strategy.Plan(members, topics)
	if err != nil {
		return err
	}
	for id := range members {
		if err := request.AddGroupAssignmentMember(id, &sarama.ConsumerGroupMemberAssignment{Topics: plan[id]}); err != nil {
			return err
		}
	}
	return nil
}

// farewell bounds what is only a courtesy on the way out.
const farewell = 2 * time.Second

// leave spares the others the wait for a session timeout.
func (m *member) leave(l *link) {
	if m.id == "" || l.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(l.ctx, farewell)
	defer cancel()
	if b, err := l.coordinator(ctx); err == nil {
		if _, err := b.LeaveGroup(&sarama.LeaveGroupRequest{Version: 2, GroupId: l.group, MemberId: m.id}); err == nil {
			m.id = ""
		}
		_ = b.Close()
	}
}

// share counts the partitions, and those that the group has given to other nodes. Both are 0 unless this node is in the group.
func (m *member) share() (all, elsewhere int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.session == nil {
		return 0, 0
	}
	all = len(m.session.joinedWith.places())
	return all, max(0, all-len(m.session.places))
}

// dismiss ends all consumers.
func (m *member) dismiss(cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for c := range m.consumers {
		c.end(cause)
	}
}

func (m *member) close() {
	m.mu.Lock()
	m.closed = true
	quit, left := m.quit, m.left
	m.mu.Unlock()
	m.dismiss(errClosed)
	if quit != nil {
		quit(errClosed)
		select {
		case <-left:
		case <-time.After(2 * farewell):
		}
	}
}
