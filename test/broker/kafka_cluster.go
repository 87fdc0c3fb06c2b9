package main

import (
	"context"
	"fmt"
	"time"

	"github.com/esb/esb/test/broker/launch"
)

// runKafkaCluster serves until ctx ends. It goes on while most nodes run, so that one can be killed.
func runKafkaCluster(ctx context.Context, dir string, port int, settings []string) error {
	cluster, err := launch.KafkaCluster(ctx, dir, port, settings...)
	if err == nil {
		defer cluster.Close()
		err = cluster.Start(ctx)
	}
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	fmt.Println("ready", cluster.Addr())
	for ctx.Err() == nil {
		var ended launch.Cluster
		for _, node := range cluster {
			if !node.Running() {
				ended = append(ended, node)
			}
		}
		if len(ended) > len(cluster)/2 {
			return fmt.Errorf("most of Kafka's nodes have ended; the one at %s logged:\n%s", ended[0].Addr, ended[0].Log())
		}
		time.Sleep(100 * time.Millisecond)
	}
	return cluster.Stop()
}
