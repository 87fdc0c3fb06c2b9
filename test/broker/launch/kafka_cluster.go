package launch

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const clusterSize = 3

// clusterDefaults are what a cluster in production would have.
var clusterDefaults = []string{
	"default.replication.factor=3",
	"min.insync.replicas=2",
	"offsets.topic.replication.factor=3",
	"transaction.state.log.replication.factor=3",
	"transaction.state.log.min.isr=2",
}

// Cluster is the nodes of a Kafka, each a broker and a controller. Node i has the ID i+1.
// It serves while most of them run.
type Cluster []*Broker

// KafkaCluster prepares a Kafka of three nodes, with a folder for each in dir. They listen on port
// and the two after it, or on free ones if it is 0. Settings are as for [Kafka], and go to every node.
func KafkaCluster(ctx context.Context, dir string, port int, settings ...string) (_ Cluster, err error) {
	if port+clusterSize-1 > 65535 {
		return nil, fmt.Errorf("the cluster needs %d ports from %d on, and the last port is 65535", clusterSize, port)
	}
	for _, setting := range settings {
		key, _, err := cutSetting(setting)
		if err != nil {
			return nil, err
		}
		if key == "node.id" || key == "listeners" {
			return nil, fmt.Errorf("%s cannot be set for a cluster: each node has its own", key)
		}
	}
	var c Cluster
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	var controllers, voters []string
	for i := range clusterSize {
		nodePort := 0
		if port != 0 {
			nodePort = port + i
		}
		node, controller, err := newBroker(filepath.Join(dir, fmt.Sprint("node", i+1)), nodePort)
		if err != nil {
			return nil, err
		}
		c = append(c, node)
		controllers = append(controllers, controller)
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, controller))
	}
	for i, node := range c {
		all := slices.Concat(clusterDefaults, settings, []string{fmt.Sprint("node.id=", i+1)})
		err = node.prepareKafka(ctx, controllers[i], strings.Join(voters, ","), all)
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Addr lists the nodes' addresses, separated by commas.
func (c Cluster) Addr() string {
	var all []string
	for _, node := range c {
		all = append(all, node.Addr)
	}
	return strings.Join(all, ",")
}

// Start runs the nodes together, since none serves alone, and waits until all serve.
func (c Cluster) Start(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var starts sync.WaitGroup
	for _, node := range c {
		starts.Go(func() {
			err := node.Start(ctx)
			if err != nil {
				cancel(err)
			}
		})
	}
	starts.Wait()
	return context.Cause(ctx)
}

// Stop shuts the nodes down in good order. The last is killed, since it would wait minutes for a quorum.
func (c Cluster) Stop() error {
	var errs []error
	running := slices.DeleteFunc(slices.Clone(c), func(node *Broker) bool { return !node.Running() })
	for i, node := range running {
		if i < len(running)-1 {
			errs = append(errs, node.Stop())
		}
		node.Kill()
	}
	return errors.Join(errs...)
}

// Close kills the nodes and gives up their ports. The data stays.
func (c Cluster) Close() {
	for _, node := range c {
		node.Close()
	}
}
