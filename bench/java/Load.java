import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Sends the keyed lines of standard input. Arguments and output as in ours/src/bin/load.rs. */
public final class Load {
    public static void main(String[] args) throws Exception {
        var config = new HashMap<String, Object>();
        for (int i = 1; i < args.length; i++) {
            String[] pair = args[i].split("=", 2);
            config.put(pair[0], pair[1]);
        }
        var firstFailure = new AtomicReference<Exception>();
        Callback remember = (ack, error) -> firstFailure.compareAndSet(null, error);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            long start = System.nanoTime();
            input.lines()
                    .map(line -> line.split("\t", 2))
                    .forEach(pair -> producer.send(new ProducerRecord<>(args[0], pair[0], pair[1]), remember));
            producer.flush();
            System.out.println((System.nanoTime() - start) / 1e9);
        }
        if (firstFailure.get() != null) {
            System.err.println(firstFailure.get());
            System.exit(1);
        }
    }
}
