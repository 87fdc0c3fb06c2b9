import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/** Kafka's own client, as another team would use it. Arguments: read|write BROKER TOPIC. */
public class Client {
    public static void main(String[] args) throws Exception {
        var config = new HashMap<String, Object>(Map.of("bootstrap.servers", args[1]));
        if (args[0].equals("read")) {
            read(config, args[2]);
        } else {
            write(config, args[2]);
        }
    }

    /** Prints each record as JSON, with bytes in base64, and the partition that this client would give its key. */
    static void read(Map<String, Object> config, String topic) {
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                for (var record : consumer.poll(Duration.ofMillis(200))) {
                    var headers = new StringJoiner(",");
                    for (var header : record.headers()) {
                        headers.add("{\"name\":%s,\"value\":%s}".formatted(json(header.key().getBytes(UTF_8)), json(header.value())));
                    }
                    int forKey = record.key() == null ? -1
                        : org.apache.kafka.clients.producer.internals.BuiltInPartitioner.partitionForKey(record.key(), partitions.size());
                    System.out.println("{\"partition\":" + record.partition() + ",\"partitionForKey\":" + forKey
                        + ",\"key\":" + json(record.key()) + ",\"value\":" + json(record.value()) + ",\"headers\":[" + headers + "]}");
                }
            }
        }
    }

    static String json(byte[] bytes) {
        return bytes == null ? "null" : '"' + Base64.getEncoder().encodeToString(bytes) + '"';
    }

    static void write(Map<String, Object> config, String topic) throws Exception {
        try (var producer = producer(config)) {
            producer.send(record(topic, "plain")).get();
            producer.send(new ProducerRecord<>(topic, new byte[] {0, (byte) 0xff, '\r', '\n'})).get();
            var full = new ProducerRecord<>(topic, "customer-7", "{\"tea\":\"\u8336\"}".getBytes(UTF_8));
            full.headers().add("Content-Type", "application/json".getBytes(UTF_8)).add("no value", null);
            producer.send(full).get();
        }
        for (var codec : List.of("gzip", "snappy", "lz4", "zstd")) {
            config.put("compression.type", codec);
            try (var producer = producer(config)) {
                producer.send(record(topic, codec)).get();
            }
        }
        config.remove("compression.type");
        config.put("transactional.id", topic);
        try (var producer = producer(config)) {
            producer.initTransactions();
            // An aborted one comes last, so that the partition ends in offsets that hold no message.
            for (var name : List.of("committed a", "aborted a", "committed b", "aborted b")) {
                producer.beginTransaction();
                producer.send(record(topic, name + "1"));
                producer.send(record(topic, name + "2")).get();
                if (name.startsWith("committed")) {
                    producer.commitTransaction();
                } else {
                    producer.abortTransaction();
                }
            }
        }
    }

    static Producer<String, byte[]> producer(Map<String, Object> config) {
        return new KafkaProducer<>(config, new StringSerializer(), new ByteArraySerializer());
    }

    static ProducerRecord<String, byte[]> record(String topic, String body) {
        return new ProducerRecord<>(topic, body.getBytes(UTF_8));
    }
}
