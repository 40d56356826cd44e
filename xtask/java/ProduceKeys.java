import java.util.HexFormat;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** ProduceKeys BOOTSTRAP TOPIC: sends a record for each key on stdin, given in hex, with the default partitioner. */
public final class ProduceKeys {
    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new StringSerializer())) {
            var keys = new String(System.in.readAllBytes()).lines().map(HexFormat.of()::parseHex);
            for (var delivery : keys.map(key -> producer.send(new ProducerRecord<>(args[1], key, "theirs"))).toList()) {
                delivery.get();
            }
        }
    }
}
