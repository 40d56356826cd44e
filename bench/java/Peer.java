import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The Java producer with byte arrays and one shared callback. */
public record Peer(Job job, KafkaProducer<byte[], byte[]> producer) {
    static final Callback MUST_SUCCEED = (ack, error) -> {
        if (error != null) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    };

    ProducerRecord<byte[], byte[]> record(int number) {
        byte[][] keys = job.keys(), values = job.values();
        byte[] key = keys.length == 0 ? null : keys[number % keys.length];
        String topic = job.topics()[job.topics().length > 1 ? number % job.topics().length : 0];
        return new ProducerRecord<>(topic, null, key, values[number % values.length], job.headers());
    }

    void send(int first, int end, int step) {
        for (int number = first; number < end; number += step) {
            producer.send(record(number), MUST_SUCCEED);
        }
    }

    void plain(int records) throws InterruptedException {
        int threads = job.number("threads");
        var senders = IntStream.range(0, threads).mapToObj(i -> new Thread(() -> send(i, records, threads))).toList();
        senders.forEach(Thread::start);
        for (Thread sender : senders) {
            sender.join();
        }
        producer.flush();
    }

    void roundTrips(int records) throws InterruptedException, ExecutionException {
        for (int number = 0; number < records; number++) {
            producer.send(record(number)).get();
        }
    }

    void transactions(int records) {
        for (int first = 0, group = job.number("group"); first < records; first += group) {
            producer.beginTransaction();
            send(first, Math.min(first + group, records), 1);
            producer.commitTransaction();
        }
    }

    /** Sends a group of records each millisecond. */
    void paced(int records, long[] latencies, long[] calls) {
        long due = System.nanoTime();
        for (int next = 0, group = job.number("group"); next < records; next++) {
            if (next % group == 0) {
                LockSupport.parkNanos(due - System.nanoTime());
                due += 1_000_000;
            }
            int number = next;
            long sent = System.nanoTime();
            producer.send(record(number), (ack, error) -> {
                latencies[number] = System.nanoTime() - sent;
                MUST_SUCCEED.onCompletion(ack, error);
            });
            calls[number] = System.nanoTime() - sent;
        }
        producer.flush();
    }

    Map<String, Double> measure(long start) throws Exception {
        return switch (job.options().get("way")) {
            case "plain", "async" -> job.measure(this::plain);
            case "round-trip" -> job.measure(this::roundTrips);
            case "transactions" -> {
                producer.initTransactions();
                yield job.measure(this::transactions);
            }
            case "paced" -> {
                long[] latencies = new long[job.number("records")], calls = latencies.clone();
                yield job.measureLatency(latencies, calls, records -> paced(records, latencies, calls));
            }
            case "first" -> {
                roundTrips(1);
                yield Map.of("first_ms", (System.nanoTime() - start) / 1e6);
            }
            default -> throw new IllegalArgumentException("this driver has no such way");
        };
    }

    public static void main(String[] args) throws Exception {
        var job = Job.from(args);
        long start = System.nanoTime();
        try (var producer = new KafkaProducer<>(job.config(), new ByteArraySerializer(), new ByteArraySerializer())) {
            System.out.println(Job.json(new Peer(job, producer).measure(start)));
        }
    }
}
