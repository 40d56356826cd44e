import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.errors.UnsupportedVersionException;
import org.apache.kafka.common.serialization.StringDeserializer;

/** JoinWithNewProtocol BOOTSTRAP: fails unless a consumer with group.protocol=consumer is refused. */
public final class JoinWithNewProtocol {
    private JoinWithNewProtocol() {}

    public static void main(String[] args) {
        var config = Map.<String, Object>of(
                "bootstrap.servers", args[0], "group.id", "g", "group.protocol", "consumer");
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of("java-new-protocol"));
            consumer.poll(Duration.ofMinutes(1));
        } catch (UnsupportedVersionException refusal) {
            System.out.println(refusal.getMessage());
            return;
        }
        throw new AssertionError("the consumer was not refused");
    }
}
