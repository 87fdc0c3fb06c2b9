package kafka

import (
	"errors"
	"strings"
	"sync"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
)

// guest opens stores as a user who has only what a test grants.
type guest func(c *cluster, pairs ...string) *node

func (c *cluster) grant(kind sarama.AclResourceType, name string, operations ...sarama.AclOperation) {
	resource := sarama.Resource{ResourceType: kind, ResourceName: name, ResourcePatternType: sarama.AclPatternLiteral}
	acls := &sarama.ResourceAcls{Resource: resource}
	for _, operation := range operations {
		acls.Acls = append(acls.Acls, &sarama.Acl{Principal: "User:guest", Host: "*", Operation: operation, PermissionType: sarama.AclPermissionAllow})
	}
	must(c, c.admin.CreateACLs([]*sarama.ResourceAcls{acls}))
}

func (c *cluster) grantOnTopics(operations ...sarama.AclOperation) {
	c.grant(sarama.AclResourceTopic, c.topic, operations...)
	c.grant(sarama.AclResourceTopic, c.topic+stateSuffix, operations...)
}

func (n *node) awaitRefusal(want string) {
	n.t.Helper()
	var err error
	eventually(n.t, "a write to fail with "+want, func() bool {
		err = n.try("refused")
		return err != nil && strings.Contains(err.Error(), want)
	})
	refused(n.t, err, want)
}

func eachMissingPermissionIsNamed(c *cluster, open guest) {
	n := open(c, "truncate.after", "0", ignoreHiddenParam, "true")
	n.awaitRefusal("missing permission: esb needs Read and Write on the Kafka topics")
	c.grantOnTopics(sarama.AclOperationDescribe)
	n.awaitRefusal(`needs Create on the Kafka topic "` + c.topic + stateSuffix + `"; grant it, or create the topics`)
	c.grantOnTopics(sarama.AclOperationCreate)
	n.awaitRefusal(`needs Write on the Kafka topic "` + c.topic + stateSuffix + `"`)
	c.grant(sarama.AclResourceTopic, c.topic+stateSuffix, sarama.AclOperationRead, sarama.AclOperationWrite)
	n.awaitRefusal(`needs Write on the Kafka topic "` + c.topic + `"`)
	c.grant(sarama.AclResourceTopic, c.topic, sarama.AclOperationWrite)
	eventually(c, "a write", func() bool { return n.try("a") == nil })

	expectNoLease := func(want string) {
		eventually(c, want, func() bool {
			_, err := n.consume(0).Receive(c.Context(), 1)
			return errors.Is(err, sdk.ErrUnavailable) && strings.Contains(err.Error(), want)
		})
	}
	_, err := n.Count(c.Context())
	refused(c.T, err, `needs Read on the Kafka group "`+n.group+`"`)
	c.grant(sarama.AclResourceGroup, n.group, sarama.AclOperationDescribe)
	expectNoLease("needs Read on the Kafka group")
	n.awaitWarning("cannot consume: missing permission: esb needs Read on the Kafka group")
	c.grant(sarama.AclResourceGroup, n.group, sarama.AclOperationRead)
	expectNoLease("needs Read")
	c.grant(sarama.AclResourceTopic, c.topic, sarama.AclOperationRead)
	n.deliverThroughOutages("a")

	n.awaitWarning(`needs DescribeConfigs on the Kafka topic "` + c.topic + `"`)
	n.awaitWarning(`needs Delete on the Kafka topic "` + c.topic + `"`)
	c.grant(sarama.AclResourceTopic, c.topic, sarama.AclOperationDelete, sarama.AclOperationDescribeConfigs)
	eventually(c, "the warnings to go", func() bool { return !strings.Contains(n.warning(), "permission") })
	if c.oldest() != 1 {
		c.Error("the delivered record is still there")
	}
}

// This grants permissions on all groups, so no test of permissions comes after it.
func truncationSparesHiddenGroups(c *cluster, open guest) {
	c.grantOnTopics(sarama.AclOperationRead, sarama.AclOperationWrite, sarama.AclOperationCreate, sarama.AclOperationDescribeConfigs, sarama.AclOperationDelete)
	c.grant(sarama.AclResourceGroup, "esb."+c.topic, sarama.AclOperationRead)
	n := open(c, "truncate.after", "0")
	n.awaitDepth(0)
	c.commit("hidden-"+c.topic, 0, 2)
	n.add("a", "b", "c", "d")
	n.deliver("a", "b", "c", "d")
	staysWhole := func(warning string) {
		n.awaitWarning("delivered records are not deleted: missing permission: " + warning)
		n.truncateTwice()
		if c.oldest() != 0 {
			c.Fatalf("the topic starts at %d", c.oldest())
		}
	}
	staysWhole("esb needs Describe on the Kafka cluster and on all groups")
	c.grant(sarama.AclResourceCluster, "kafka-cluster", sarama.AclOperationDescribe)
	staysWhole("esb needs Describe on all Kafka groups")
	c.grant(sarama.AclResourceGroup, "*", sarama.AclOperationDescribe)
	eventually(c, "truncation", func() bool { return c.oldest() > 0 })
	n.truncateTwice()
	if c.oldest() != 2 {
		c.Fatalf("the topic starts at %d; want 2", c.oldest())
	}
}

// writeBesideLarge has a large message refused while others are written, and returns the refusal
// and the number of the others.
func writeBesideLarge(n *node, size int) (refusal *sdk.TooLargeError, written int64) {
	const writers, each = 4, 50
	var others sync.WaitGroup
	defer others.Wait()
	for range writers {
		others.Go(func() {
			for range each {
				if err := n.try("small"); err != nil {
					n.t.Errorf("a small message: %v", err)
				}
			}
		})
	}
	for range 3 {
		results := n.Append(n.t.Context(), []*sdk.Record{{Body: []byte("small")}, {Body: make([]byte, size)}, {Body: []byte("small")}})
		must(n.t, results[0], results[2])
		refusal, _ = errors.AsType[*sdk.TooLargeError](results[1])
		if refusal == nil || errors.Is(results[1], sdk.ErrUnavailable) || !strings.Contains(results[1].Error(), "max.message.bytes") {
			n.t.Fatalf("a large message: %v", results[1])
		}
	}
	return refusal, writers*each + 3*2
}

func aLimitThatEsbMayNotSeeFailsOnlyTheLargeMessage(c *cluster, open guest) {
	name := c.topic
	for _, limit := range []string{"2000000", "10000"} {
		c.topic = name + limit
		c.create(c.topic, "max.message.bytes", limit)
		c.grantOnTopics(sarama.AclOperationRead, sarama.AclOperationWrite, sarama.AclOperationCreate)
		c.grant(sarama.AclResourceGroup, "esb."+c.topic, sarama.AclOperationRead)
		n := open(c)
		n.awaitDepth(0)
		_, written := writeBesideLarge(n, 2*number(limit))
		if number(limit) > usualLimit {
			n.awaitDepth(written) // None was written twice.
		}
		n.add(strings.Repeat("x", number(limit)-500))
	}
}

func aManagedServiceGetsTheSettingsThatItTakes(c *cluster) {
	c.topic = "managed" + c.topic
	n := c.open()
	n.add("a", strings.Repeat("x", 2<<20))
	for name, want := range map[string]string{"retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": "8388608"} {
		if got := c.setting(c.topic, name); got != want {
			c.Errorf("%s is %s; want %s", name, got, want)
		}
	}
	if got := c.setting(c.topic+stateSuffix, "cleanup.policy"); got != "compact" {
		c.Errorf("the state topic's cleanup.policy is %s", got)
	}
	if refusal, _ := writeBesideLarge(n, 9<<20); refusal.Limit != 8<<20 {
		c.Errorf("the limit is %d", refusal.Limit)
	}

	// One that would drop unread messages is the operator's to choose.
	c.topic = "bounded" + c.topic
	n = c.open()
	err := n.try("a")
	refused(c.T, err, "Retention is at most 90 days")
	refused(c.T, err, `create the topics "`+c.topic+`" (partitions=1, cleanup.policy=delete, retention.bytes=-1, retention.ms=-1)`)
	c.create(c.topic, "retention.ms", "7776000000")
	eventually(c, "a write", func() bool { return n.try("a") == nil })
	n.awaitWarning("retention.ms=7776000000")
}
