import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** UseBroker BOOTSTRAP: does with Java's clients what people do with a broker, and fails at the first surprise. */
public final class UseBroker {
    private static final Duration PATIENCE = Duration.ofMinutes(2);

    private final String bootstrap;
    private final Admin admin;

    private UseBroker(String bootstrap, Admin admin) {
        this.bootstrap = bootstrap;
        this.admin = admin;
    }

    public static void main(String[] args) throws Exception {
        try (var admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
            var user = new UseBroker(args[0], admin);
            user.administer("java-admin");
            user.produceAndConsume("java-codecs");
            user.getRefused("java-strict");
            user.shareInGroup("java-shared");
            user.transact("java-transactions");
        }
    }

    private void administer(String topic) throws Exception {
        create(topic, 2, Map.of("retention.ms", "1000000"));
        expectFailure("TopicExistsException", () -> create(topic, 2, Map.of()));
        expectFailure("InvalidTopicException", () -> create("../out", 1, Map.of()));
        expectFailure("InvalidConfigurationException", () -> create("java-typo", 1, Map.of("retention", "1")));
        var replicated = List.of(new NewTopic("java-replicated", 1, (short) 3));
        expectFailure("InvalidReplicationFactorException", () -> admin.createTopics(replicated).all().get());
        expect(true, () -> admin.listTopics().names().get().contains(topic));
        expect(1, () -> admin.describeCluster().nodes().get().size());

        Callable<Void> grow = () -> admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(5))).all().get();
        grow.call();
        expectFailure("InvalidPartitionsException", grow);
        expect(5, () -> admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions().size());

        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        var compact = new AlterConfigOp(new ConfigEntry("cleanup.policy", "compact"), AlterConfigOp.OpType.APPEND);
        admin.incrementalAlterConfigs(Map.of(resource, List.of(compact))).all().get();
        expect("1000000 delete,compact", () -> {
            var config = admin.describeConfigs(List.of(resource)).all().get().get(resource);
            return config.get("retention.ms").value() + " " + config.get("cleanup.policy").value();
        });

        admin.deleteTopics(List.of(topic)).all().get();
        expect(false, () -> admin.listTopics().names().get().contains(topic));
        expectFailure("UnknownTopicOrPartitionException", () -> admin.deleteTopics(List.of(topic)).all().get());
    }

    private void produceAndConsume(String topic) throws Exception {
        var partition = create(topic, 1, Map.of());
        var sent = new ArrayList<String>();
        long start = System.currentTimeMillis() - 100_000;
        for (var codec : List.of("none", "gzip", "snappy", "lz4", "zstd")) {
            try (var producer = producer(Map.of("compression.type", codec))) {
                for (int i = 0; i < 2000; i++) {
                    producer.send(new ProducerRecord<>(topic, 0, start + sent.size(), "key", codec + i));
                    sent.add(codec + i);
                }
            }
        }
        expect(sent, () -> read(partition, "read_uncommitted"));
        expect(7777L, () -> offset(partition, OffsetSpec.forTimestamp(start + 7777)));
        expect(9999L, () -> offset(partition, OffsetSpec.maxTimestamp()));
        admin.deleteRecords(Map.of(partition, RecordsToDelete.beforeOffset(9998))).all().get();
        expect(sent.subList(9998, 10_000), () -> read(partition, "read_uncommitted"));
    }

    private void getRefused(String topic) throws Exception {
        create(topic, 1, Map.of("cleanup.policy", "compact", "max.message.bytes", "1000"));
        try (var producer = producer(Map.of())) {
            expectFailure("InvalidRecordException", producer.send(new ProducerRecord<>(topic, "no key"))::get);
            expectFailure("RecordTooLargeException", producer.send(new ProducerRecord<>(topic, "k", "x".repeat(1000)))::get);
            long tomorrow = System.currentTimeMillis() + Duration.ofDays(1).toMillis();
            expectFailure("InvalidTimestampException", producer.send(new ProducerRecord<>(topic, 0, tomorrow, "k", "v"))::get);
            expect(0L, () -> producer.send(new ProducerRecord<>(topic, "k", "v")).get().offset());
        }
    }

    private void shareInGroup(String topic) throws Exception {
        create(topic, 4, Map.of());
        try (var producer = producer(Map.of()); var first = member(topic)) {
            expect(4, () -> poll(first, new ArrayList<>()).assignment().size());
            var second = CompletableFuture.supplyAsync(() -> takeHalfAndLeave(topic));
            expect(2, () -> poll(first, new ArrayList<>()).assignment().size());
            expect(2, () -> admin.describeConsumerGroups(List.of(topic)).all().get().get(topic).members().size());
            expectFailure("GroupNotEmptyException", () -> admin.deleteConsumerGroups(List.of(topic)).all().get());
            // Only the second member gets records before it leaves, so a repeat means that its offsets were lost.
            var kept = Set.copyOf(first.assignment().stream().map(TopicPartition::partition).toList());
            IntConsumer send = index -> producer.send(new ProducerRecord<>(topic, index, "k", "v" + index));
            IntStream.range(0, 4).filter(index -> !kept.contains(index)).forEach(send);

            var got = new ArrayList<String>(second.get());
            expect(4, () -> poll(first, got).assignment().size());
            kept.forEach(send::accept);
            expect(List.of("v0", "v1", "v2", "v3"), () -> {
                poll(first, got).commitSync();
                return got.stream().sorted().toList();
            });
        }
        var offsets = admin.listConsumerGroupOffsets(topic).partitionsToOffsetAndMetadata().get().values();
        expect(List.of(1L, 1L, 1L, 1L), () -> offsets.stream().map(OffsetAndMetadata::offset).toList());
        expect(true, () -> admin.listGroups().all().get().stream().anyMatch(group -> group.groupId().equals(topic)));
        admin.deleteConsumerGroups(List.of(topic)).all().get();
    }

    private List<String> takeHalfAndLeave(String topic) {
        var got = new ArrayList<String>();
        try (var consumer = member(topic)) {
            while (got.size() < 2) {
                poll(consumer, got);
            }
            consumer.commitSync();
        }
        return got;
    }

    private void transact(String topic) throws Exception {
        var partition = create(topic, 1, Map.of());
        Map<String, Object> settings = Map.of("transactional.id", topic);
        try (var producer = producer(settings); var successor = producer(settings); var consumer = member(topic)) {
            expect(Set.of(partition), () -> poll(consumer, new ArrayList<>()).assignment());
            producer.initTransactions();
            long offset = 0;
            for (var value : List.of("committed", "aborted", "committed again", "fenced")) {
                producer.beginTransaction();
                producer.send(new ProducerRecord<>(topic, value)).get();
                producer.sendOffsetsToTransaction(Map.of(partition, new OffsetAndMetadata(++offset)), consumer.groupMetadata());
                switch (value) {
                    case "aborted" -> producer.abortTransaction();
                    case "fenced" -> successor.initTransactions();
                    default -> producer.commitTransaction();
                }
            }
            expectFailure("ProducerFencedException", () -> {
                producer.commitTransaction();
                return null;
            });
            expect(3L, () -> consumer.committed(Set.of(partition)).get(partition).offset());
        }
        expect(List.of("committed", "committed again"), () -> read(partition, "read_committed"));
        expect(4, () -> read(partition, "read_uncommitted").size());
    }

    /** Returns the new topic's first partition, once that is served. */
    private TopicPartition create(String topic, int partitions, Map<String, String> settings) throws Exception {
        admin.createTopics(List.of(new NewTopic(topic, partitions, (short) 1).configs(settings))).all().get();
        expect(true, () -> admin.listTopics().names().get().contains(topic));
        expect(0L, () -> offset(new TopicPartition(topic, partitions - 1), OffsetSpec.latest()));
        return new TopicPartition(topic, 0);
    }

    private long offset(TopicPartition partition, OffsetSpec which) throws Exception {
        return admin.listOffsets(Map.of(partition, which)).partitionResult(partition).get().offset();
    }

    private Map<String, Object> config(Map<String, Object> settings) {
        var config = new HashMap<>(settings);
        config.put("bootstrap.servers", bootstrap);
        return config;
    }

    private KafkaProducer<String, String> producer(Map<String, Object> settings) {
        return new KafkaProducer<>(config(settings), new StringSerializer(), new StringSerializer());
    }

    private KafkaConsumer<String, String> consumer(Map<String, Object> settings) {
        var config = config(settings);
        config.putAll(Map.of("auto.offset.reset", "earliest", "enable.auto.commit", false, "fetch.max.wait.ms", 20));
        return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    /** A member of the group that has the topic's name. */
    private KafkaConsumer<String, String> member(String topic) {
        var consumer = consumer(Map.of("group.id", topic, "group.protocol", "classic", "heartbeat.interval.ms", 100));
        consumer.subscribe(List.of(topic));
        return consumer;
    }

    private static KafkaConsumer<String, String> poll(KafkaConsumer<String, String> consumer, List<String> into) {
        consumer.poll(Duration.ofMillis(20)).forEach(record -> into.add(record.value()));
        return consumer;
    }

    private List<String> read(TopicPartition partition, String isolation) {
        var values = new ArrayList<String>();
        try (var consumer = consumer(Map.of("isolation.level", isolation))) {
            consumer.assign(List.of(partition));
            long end = consumer.endOffsets(List.of(partition)).get(partition);
            while (consumer.position(partition) < end) {
                poll(consumer, values);
            }
        }
        return values;
    }

    /** Asks again and again, since Kafka's answers catch up with a change only after a while. */
    private static <T> void expect(T expected, Callable<T> actual) throws Exception {
        var deadline = Instant.now().plus(PATIENCE);
        for (T found = actual.call(); !expected.equals(found); found = actual.call()) {
            if (Instant.now().isAfter(deadline)) {
                throw new AssertionError("expected " + expected + ", found " + found);
            }
            Thread.sleep(20);
        }
    }

    private static void expectFailure(String exception, Callable<?> action) {
        try {
            action.call();
        } catch (Exception error) {
            if (!error.toString().contains(exception)) {
                throw new AssertionError("expected " + exception, error);
            }
            return;
        }
        throw new AssertionError("expected " + exception + ", but it succeeded");
    }
}
