import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Prepare BOOTSTRAP NODES PARTITIONS QUOTA NAME...: makes a topic of each name with a replica on every node. Unless
 * QUOTA is 0, the client id of each name may produce that many bytes per second.
 */
public final class Prepare {
    private static final String PROBE = "probe";

    public static void main(String[] args) throws Exception {
        Map<String, Object> config = Map.of("bootstrap.servers", args[0]);
        short nodes = Short.parseShort(args[1]);
        int partitions = Integer.parseInt(args[2]);
        double quota = Double.parseDouble(args[3]);
        List<String> names = Arrays.asList(args).subList(4, args.length);
        try (var admin = Admin.create(config)) {
            while (admin.describeCluster().nodes().get().size() < nodes) {
                Thread.sleep(100);
            }
            if (quota > 0) {
                admin.alterClientQuotas(names.stream().map(name -> limit(name, quota)).toList()).all().get();
            }
            admin.createTopics(names.stream().map(name -> new NewTopic(name, partitions, nodes)).toList()).all().get();
            admin.createTopics(List.of(new NewTopic(PROBE, nodes, nodes))).all().get();
        }
        probe(config, nodes);
    }

    private static ClientQuotaAlteration limit(String clientId, double bytesPerSecond) {
        var client = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, clientId));
        var rate = new ClientQuotaAlteration.Op("producer_byte_rate", bytesPerSecond);
        return new ClientQuotaAlteration(client, List.of(rate));
    }

    /** Brokers apply changes in order, so once each has had a record of the last topic replicated, all are in force. */
    private static void probe(Map<String, Object> config, int partitions) throws Exception {
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            var records = IntStream.range(0, partitions).mapToObj(index -> new ProducerRecord<>(PROBE, index, "", ""));
            for (var ack : records.map(producer::send).toList()) {
                ack.get();
            }
        }
    }
}
