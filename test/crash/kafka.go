package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/IBM/sarama"

	"github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/internal/harness"
)

// clusterFaults each strike one of Kafka's three nodes, which stays away until traffic flows without it.
var clusterFaults = []fault{
	{"kill a leader", 1, onCluster, livesOn, killNode(aLeader, nil)},
	{"kill a leader, and esb", 2, onCluster, restarts, killNode(aLeader, killThen(nil))},
	{"kill the coordinator", 1, onCluster, livesOn, killNode(theCoordinator, nil)},
	{"freeze a leader", 1, onCluster, livesOn, freezeLeader},
}

func (r *rig) startCluster(ctx context.Context) (err error) {
	// An election that no fault has caused would have its repeats charged to another.
	r.cluster, err = launch.KafkaCluster(ctx, filepath.Join(r.dir, "broker"), 0, "auto.leader.rebalance.enable=false")
	if err != nil {
		return err
	}
	r.closers = append(r.closers, r.cluster.Close)
	return r.cluster.Start(ctx)
}

// role finds the broker that has it for one of the stores.
type role func(client sarama.Client, store string) (*sarama.Broker, error)

func aLeader(client sarama.Client, store string) (*sarama.Broker, error) {
	return client.Leader(store, 0)
}

func theCoordinator(client sarama.Client, store string) (*sarama.Broker, error) {
	return client.Coordinator("esb." + store)
}

// askCluster runs a request on a new client, which remembers no earlier leader.
func (r *rig) askCluster(request func(sarama.Client) error) error {
	config := sarama.NewConfig()
	config.Metadata.AllowAutoTopicCreation = false
	var addrs []string
	for _, node := range r.cluster {
		addrs = append(addrs, node.Addr)
	}
	var err error
	harness.Until(func() bool {
		var client sarama.Client
		client, err = sarama.NewClient(addrs, config)
		if err == nil {
			err = errors.Join(request(client), client.Close())
		}
		return err == nil
	})
	return err
}

func (r *rig) nodeWith(has role) (node *launch.Broker, err error) {
	store := r.lanes[r.random.IntN(len(r.lanes))].name
	err = r.askCluster(func(client sarama.Client) error {
		b, err := has(client, store)
		if err == nil {
			node = r.cluster[b.ID()-1]
		}
		return err
	})
	return node, err
}

// awaitReplicas keeps the next fault from taking a second of a partition's three copies.
func (r *rig) awaitReplicas() error {
	return r.askCluster(func(client sarama.Client) error {
		topics, err := client.Topics()
		for _, topic := range topics {
			inSync, err := client.InSyncReplicas(topic, 0)
			if err != nil || len(inSync) != len(r.cluster) {
				return errors.Join(fmt.Errorf("the in-sync replicas of %s are %v", topic, inSync), err)
			}
		}
		return err
	})
}

// outlast waits until the other nodes have taken over. Deliveries do not show that, since esb has
// read ahead, so it first waits for writes.
func (r *rig) outlast(ctx context.Context) error {
	before := r.ledger.acceptedSoFar()
	err := r.await(ctx, func(counts, int) bool { return r.ledger.acceptedSoFar().leastGain(before) >= settle })
	if err != nil {
		return err
	}
	return r.flow(ctx, settle)
}

func killNode(has role, also injection) injection {
	return func(ctx context.Context, r *rig) error {
		node, err := r.nodeWith(has)
		if err != nil {
			return err
		}
		r.ledger.brokerFault()
		node.Kill()
		if also != nil {
			err = also(ctx, r)
		}
		if err == nil {
			err = r.outlast(ctx)
		}
		r.ledger.brokerFault()
		if err == nil {
			err = node.Start(ctx)
		}
		if err != nil {
			return err
		}
		return r.awaitReplicas()
	}
}

// freezeLeader brings back a broker that still takes itself for the leader.
func freezeLeader(ctx context.Context, r *rig) error {
	node, err := r.nodeWith(aLeader)
	if err != nil {
		return err
	}
	r.ledger.brokerFault()
	defer r.ledger.brokerFault()
	err = node.Freeze()
	if err == nil {
		err = errors.Join(r.outlast(ctx), node.Thaw())
	}
	if err != nil {
		return err
	}
	return r.awaitReplicas()
}

func (l *ledger) acceptedSoFar() counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.accepted)
}
