import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Consume BOOTSTRAP TOPIC ISOLATION: writes a topic's records to stdout, in the form that readback.rs reads. */
public final class Consume {
    private static final Duration PATIENCE = Duration.ofMinutes(5);

    public static void main(String[] args) throws IOException {
        var ends = ends(args[0], args[1]);
        try (var consumer = consumer(args[0], args[2]);
                var out = new DataOutputStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 16))) {
            consumer.assign(ends.keySet());
            consumer.seekToBeginning(ends.keySet());
            var lastRecord = Instant.now();
            while (ends.keySet().stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                var records = consumer.poll(Duration.ofMillis(100));
                for (var record : records) {
                    write(out, record);
                }
                if (!records.isEmpty()) {
                    lastRecord = Instant.now();
                } else if (lastRecord.plus(PATIENCE).isBefore(Instant.now())) {
                    throw new IllegalStateException("cannot reach " + ends + "; is a transaction still open?");
                }
            }
        }
    }

    /** Taken without isolation, so that a read_committed run waits until every transaction so far is decided. */
    private static Map<TopicPartition, Long> ends(String bootstrap, String topic) {
        try (var consumer = consumer(bootstrap, "read_uncommitted")) {
            var partitions = consumer.partitionsFor(topic);
            if (partitions.isEmpty()) {
                throw new IllegalStateException("there is no topic " + topic);
            }
            return consumer.endOffsets(partitions.stream().map(info -> new TopicPartition(topic, info.partition())).toList());
        }
    }

    private static KafkaConsumer<byte[], byte[]> consumer(String bootstrap, String isolation) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", bootstrap,
                "isolation.level", isolation,
                "allow.auto.create.topics", false,
                "auto.offset.reset", "none",
                "default.api.timeout.ms", (int) PATIENCE.toMillis(),
                "fetch.max.wait.ms", 50,
                "max.poll.records", 50_000);
        return new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private static void write(DataOutputStream out, ConsumerRecord<byte[], byte[]> record) throws IOException {
        out.writeInt(record.partition());
        out.writeLong(record.offset());
        out.writeLong(record.timestamp());
        out.writeBoolean(record.timestampType() == TimestampType.LOG_APPEND_TIME);
        write(out, record.key());
        write(out, record.value());
        Header[] headers = record.headers().toArray();
        out.writeInt(headers.length);
        for (Header header : headers) {
            write(out, header.key().getBytes(StandardCharsets.UTF_8));
            write(out, header.value());
        }
    }

    private static void write(DataOutputStream out, byte[] bytes) throws IOException {
        out.writeInt(bytes == null ? -1 : bytes.length);
        if (bytes != null) {
            out.write(bytes);
        }
    }
}
