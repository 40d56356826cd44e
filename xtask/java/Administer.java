import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ListConsumerGroupOffsetsOptions;
import org.apache.kafka.clients.admin.ListTopicsOptions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.InvalidReplicationFactorException;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.errors.TopicExistsException;
import org.apache.kafka.common.errors.UnsupportedVersionException;

/**
 * Administer BOOTSTRAP: takes one order per line, and answers each with "done" or the reason why not.
 *
 * <p>The orders are "create TOPIC PARTITIONS REPLICAS [KEY=VALUE]...", "delete TOPIC", "heal" and
 * "await GROUP TOPIC OFFSET".
 */
public final class Administer {
    private static final Duration PATIENCE = Duration.ofMinutes(5);

    private final Admin admin;

    private Administer(Admin admin) {
        this.admin = admin;
    }

    public static void main(String[] args) throws Exception {
        try (var admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
            var orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            orders.lines().map(new Administer(admin)::obey).forEach(System.out::println);
        }
    }

    private String obey(String order) {
        String[] words = order.split(" ");
        try {
            switch (words[0]) {
                case "create" -> create(words);
                case "delete" -> delete(words[1]);
                case "heal" -> heal();
                case "await" -> await(words[1], new TopicPartition(words[2], 0), Long.parseLong(words[3]));
                default -> throw new IllegalArgumentException(order);
            }
            return "done";
        } catch (Exception error) {
            return error.toString().replace('\n', ' ');
        }
    }

    private void create(String[] words) throws Exception {
        var settings = Arrays.stream(words).skip(4).map(setting -> setting.split("=", 2));
        var topic = new NewTopic(words[1], Integer.parseInt(words[2]), Short.parseShort(words[3]))
                .configs(settings.collect(Collectors.toMap(pair -> pair[0], pair -> pair[1])));
        until(() -> admin.createTopics(List.of(topic)).all().thenApply(created -> true).get());
        var ends = IntStream.range(0, topic.numPartitions()).boxed()
                .collect(Collectors.toMap(index -> new TopicPartition(topic.name(), index), index -> OffsetSpec.latest()));
        until(() -> admin.listOffsets(ends).all().get().size() == ends.size());
    }

    private void delete(String topic) throws Exception {
        admin.deleteTopics(List.of(topic)).all().get();
        until(() -> !admin.listTopics().names().get().contains(topic));
    }

    private void heal() throws Exception {
        until(() -> {
            var topics = admin.listTopics(new ListTopicsOptions().listInternal(true)).names().get();
            return admin.describeTopics(topics).allTopicNames().get().values().stream()
                    .flatMap(topic -> topic.partitions().stream())
                    .allMatch(partition -> partition.isr().size() == partition.replicas().size());
        });
        until(() -> {
            try {
                admin.electLeaders(ElectionType.PREFERRED, null).partitions().get();
            } catch (ExecutionException error) {
                // Before 2.2 only the controller's own timer moves leaders back.
                if (!(error.getCause() instanceof UnsupportedVersionException)) {
                    throw error;
                }
            }
            return true;
        });
    }

    private void await(String group, TopicPartition partition, long offset) throws Exception {
        var stable = new ListConsumerGroupOffsetsOptions().requireStable(true);
        until(() -> {
            var committed = admin.listConsumerGroupOffsets(group, stable).partitionsToOffsetAndMetadata().get();
            return committed.get(partition) != null && committed.get(partition).offset() == offset;
        });
    }

    /** Repeats an attempt for as long as the cluster may only be catching up with an earlier change. */
    private static void until(Callable<Boolean> attempt) throws Exception {
        Throwable last = null;
        for (var deadline = Instant.now().plus(PATIENCE); Instant.now().isBefore(deadline); Thread.sleep(100)) {
            try {
                if (attempt.call()) {
                    return;
                }
            } catch (ExecutionException error) {
                last = error.getCause();
                if (!(last instanceof RetriableException
                        || last instanceof InvalidReplicationFactorException
                        || last instanceof TopicExistsException)) {
                    throw error;
                }
            }
        }
        throw new IllegalStateException("still not so after " + PATIENCE + "; last error: " + last);
    }
}
