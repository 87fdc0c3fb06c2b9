package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/esb/esb/test/broker/launch"
)

// brokerCuts join the other faults where the broker's data is on an image.
var brokerCuts = []fault{
	{"cut the broker's power", 1, onBroker, livesOn, cutBrokerPowerAfter(nil, false)},
	{"cut the broker's power, with a backlog", 1, onBroker, livesOn, cutBrokerPowerAfter(buildBacklog, false)},
	{"cut the broker's power, with pages half written", 1, onBroker, livesOn, cutBrokerPowerAfter(buildBacklog, true)},
}

// rabbitMQForImage has a write-ahead log that fits an image. By default it grows to 512 MiB.
func rabbitMQForImage(ctx context.Context, dir string) (*launch.Broker, error) {
	return launch.RabbitMQ(ctx, dir, 0, "raft.wal_max_size_bytes = 16777216")
}

// startBrokerOnImage makes the broker's first start, and lets all that it wrote reach the disk, as it
// would have on a broker that has run for a while.
func (r *rig) startBrokerOnImage(ctx context.Context) error {
	dir := filepath.Join(r.dir, "broker")
	first, err := newImage(dir)
	if err != nil {
		return err
	}
	r.closers = append(r.closers, func() {
		r.broker.Kill()
		r.brokerImage.unmount()
	})
	if err := r.startBrokerOn(ctx, first); err != nil {
		return err
	}
	return command("sync", "--file-system", first.root)
}

// startBrokerOn leads the broker's data folder to an image, which is reached by another path at each mount.
func (r *rig) startBrokerOn(ctx context.Context, disk *image) error {
	r.brokerImage = disk
	if err := disk.mount(); err != nil {
		return err
	}
	link := filepath.Join(disk.dir, "data")
	if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Symlink(disk.root, link); err != nil {
		return err
	}
	return r.broker.Start(ctx)
}

// cutBrokerPowerAfter does something first, if that is set. esb runs on.
func cutBrokerPowerAfter(first injection, halfWritten bool) injection {
	return func(ctx context.Context, r *rig) error {
		if err := r.beforeBrokerEnds(ctx); err != nil {
			return err
		}
		r.sleepUpTo(time.Second)
		if first != nil {
			if err := first(ctx, r); err != nil {
				return err
			}
		}
		r.ledger.brokerFault()
		defer r.ledger.brokerFault()
		if err := haltProcess(r.broker.Process().PID()); err != nil {
			return err
		}
		if halfWritten {
			if err := r.brokerImage.writeSomePages(r.random.Uint64()); err != nil {
				return err
			}
		}
		copied, err := r.brokerImage.copy()
		if err != nil {
			return err
		}
		r.broker.Kill()
		if err := r.brokerImage.discard(); err != nil {
			return err
		}
		return r.startBrokerOn(ctx, copied)
	}
}
