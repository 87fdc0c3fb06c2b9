package kafka

import (
	"testing"

	"github.com/IBM/sarama"
)

// truncateTwice sets a mark and acts on it, unless something forbids that.
func (n *node) truncateTwice() {
	l := n.currentLink()
	for range 2 {
		if err := l.truncate(); err != nil {
			n.t.Log(err)
		}
	}
}

func TestTruncationWaitsForAGroupWithNoOffsetInThePartition(t *testing.T) {
	t.Parallel()
	for name, join := range map[string]func(c *cluster) (leave func()){
		"but in another": func(c *cluster) func() {
			c.commit(c.topic, 1, 0)
			return func() { must(c, c.admin.DeleteConsumerGroup(c.topic)) }
		},
		"but a member": func(c *cluster) func() {
			config := sarama.NewConfig()
			config.Consumer.Offsets.AutoCommit.Enable = false
			group, err := sarama.NewConsumerGroup([]string{c.addr}, c.topic, config)
			must(c, err)
			joined := make(idleMember)
			go func() { _ = group.Consume(c.Context(), []string{c.topic}, joined) }()
			<-joined
			return func() { must(c, group.Close()) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := shared(t)
			n := c.open("partitions", "2", "truncate.after", "0")
			n.awaitDepth(0)
			leave := join(c)
			n.add("a", "a")
			n.deliver("a", "a")
			n.truncateTwice()
			if c.oldest() != 0 {
				t.Fatal("a record that the other group has not read is gone")
			}
			leave()
			eventually(t, "truncation", func() bool { return c.oldest() == 1 })
		})
	}
}

// idleMember is closed once it has joined its group. It commits nothing.
type idleMember chan struct{}

func (m idleMember) Setup(sarama.ConsumerGroupSession) error   { close(m); return nil }
func (m idleMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m idleMember) ConsumeClaim(s sarama.ConsumerGroupSession, _ sarama.ConsumerGroupClaim) error {
	<-s.Context().Done()
	return nil
}
