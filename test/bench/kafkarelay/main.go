// Command kafkarelay is the benchmark's yardstick for Kafka: the least that net/http and sarama must
// do to give esb's guarantees. It answers 202 after an idempotent write that all replicas confirm,
// and commits only what has been delivered without a gap. Any failure ends it.
package main

import (
	"bytes"
	"context"
	"flag"
	"io"
	"log"
	"net/http"
	"time"

	"github.com/IBM/sarama"
)

// window is how many delivered records may be uncommitted: esb's default ack.window.
const window = 64

func main() {
	listen := flag.String("listen", "", "the address to take messages at")
	backend := flag.String("backend", "", "the URL to deliver to")
	broker := flag.String("broker", "", "Kafka's host:port")
	topic := flag.String("topic", "", "the topic to create, with one partition, and the group's name")
	workers := flag.Int("workers", 1, "deliver this many at a time")
	flag.Parse()

	brokers, config := []string{*broker}, sarama.NewConfig()
	config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	config.Producer.Return.Successes, config.Consumer.Return.Errors = true, true
	config.Consumer.Offsets.Initial, config.Consumer.Offsets.AutoCommit.Enable = sarama.OffsetOldest, false
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.MaxProcessingTime = time.Minute // A full window must not pause the fetching.
	config.Metadata.AllowAutoTopicCreation, config.Metadata.Retry.Max = false, 40

	admin, err := sarama.NewClusterAdmin(brokers, config)
	must(err)
	must(admin.CreateTopic(*topic, &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1}, false))
	must(admin.Close())
	producer, err := sarama.NewSyncProducer(brokers, config)
	must(err)
	group, err := sarama.NewConsumerGroup(brokers, *topic, config)
	must(err)
	// On the group's own connection, a commit would wait behind a fetch that waits for records.
	coordinator := sarama.NewBroker(*broker)
	must(coordinator.Open(config))
	go func() { must(<-group.Errors()) }()
	go func() {
		for {
			must(group.Consume(context.Background(), []string{*topic}, forwarder{*backend, *workers, coordinator}))
		}
	}()

	must(http.ListenAndServe(*listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := make([]byte, max(r.ContentLength, 0))
		if _, err := io.ReadFull(r.Body, body); err != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: *topic, Value: sarama.ByteEncoder(body)})
		must(err)
		w.WriteHeader(http.StatusAccepted)
	})))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}}

type forwarder struct {
	backend     string
	workers     int
	coordinator *sarama.Broker
}

type delivery struct {
	*sarama.ConsumerMessage
	done chan struct{}
}

func (forwarder) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (forwarder) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (f forwarder) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	// A record holds a slot from before its delivery until its commit.
	slots := make(chan struct{}, window+f.workers)
	work, inOrder := make(chan delivery, cap(slots)), make(chan delivery, cap(slots))
	for range f.workers {
		go func() {
			for d := range work {
				f.deliver(d.Value)
				close(d.done)
			}
		}()
	}
	go func() {
		for message := range claim.Messages() {
			slots <- struct{}{}
			d := delivery{message, make(chan struct{})}
			inOrder <- d
			work <- d
		}
		close(work)
		close(inOrder)
	}()
	finished := 0
	for d := range inOrder {
		<-d.done
		// Half a window at a time lets the other half be delivered during the commit.
		if finished++; finished >= window/2 || len(inOrder) == 0 {
			f.commit(session, d.ConsumerMessage)
			for ; finished > 0; finished-- {
				<-slots
			}
		}
	}
	return nil
}

func (f forwarder) commit(session sarama.ConsumerGroupSession, last *sarama.ConsumerMessage) {
	request := &sarama.OffsetCommitRequest{Version: 5, ConsumerGroup: last.Topic, ConsumerGroupGeneration: session.GenerationID(), ConsumerID: session.MemberID()}
	request.AddBlock(last.Topic, last.Partition, last.Offset+1, 0, "")
	response, err := f.coordinator.CommitOffset(request)
	must(err)
	if refusal := response.Errors[last.Topic][last.Partition]; refusal != sarama.ErrNoError {
		log.Fatal(refusal)
	}
}

func (f forwarder) deliver(body []byte) {
	resp, err := client.Post(f.backend, "application/json", bytes.NewReader(body))
	must(err)
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	must(err)
	if resp.StatusCode != http.StatusOK {
		log.Fatal("the backend answered ", resp.Status)
	}
}
