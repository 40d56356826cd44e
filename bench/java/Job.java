import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;

/** What to send, and how. Arguments and output as in job/src/lib.rs. */
record Job(
        Map<String, String> options,
        Map<String, Object> config,
        String[] topics,
        List<Header> headers,
        byte[][] keys,
        byte[][] values) {
    interface Pass {
        void sendAndFlush(int records) throws Exception;
    }

    static Job from(String[] args) throws IOException {
        var options = new HashMap<String, String>();
        var config = new HashMap<String, Object>();
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            if (arg.startsWith("--")) {
                options.put(pair[0].substring(2), pair[1]);
            } else {
                config.put(pair[0], pair[1]);
            }
        }
        var keys = IntStream.range(0, Integer.parseInt(options.get("keys"))).mapToObj("user-%07d"::formatted);
        var values = Files.readAllLines(Path.of(options.get("payload"))).stream();
        var topics = IntStream.range(0, Integer.parseInt(options.get("topics")))
                .mapToObj(i -> options.get("topic") + (i == 0 ? "" : "-" + i))
                .toArray(String[]::new);
        var headers = List.of(header("source", "web"), header("type", "order"), header("v", "2"))
                .subList(0, Integer.parseInt(options.get("headers")));
        return new Job(options, config, topics, headers.isEmpty() ? null : headers, bytes(keys), bytes(values));
    }

    private static Header header(String name, String value) {
        return new RecordHeader(name, value.getBytes(StandardCharsets.UTF_8));
    }

    private static byte[][] bytes(Stream<String> texts) {
        return texts.map(text -> text.getBytes(StandardCharsets.UTF_8)).toArray(byte[][]::new);
    }

    int number(String option) {
        return Integer.parseInt(options.get(option));
    }

    Map<String, Double> measure(Pass pass) throws Exception {
        int records = number("records");
        for (int left = number("warmups"); left > 0; left--) {
            pass.sendAndFlush(records / 2);
        }
        var os = (com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        long start = System.nanoTime(), cpuBefore = os.getProcessCpuTime();
        pass.sendAndFlush(records);
        double wall = (System.nanoTime() - start) / 1e9, cpu = os.getProcessCpuTime() - cpuBefore;
        var status = Files.readAllLines(Path.of("/proc/self/status")).stream();
        String peakKib = status.filter(line -> line.startsWith("VmHWM")).findAny().get().replaceAll("\\D", "");
        return new HashMap<>(Map.of(
                "records_per_s", records / wall,
                "cpu_ns_per_record", cpu / records,
                "rss_mib", Double.parseDouble(peakKib) / 1024));
    }

    /** As {@link #measure}, for a pass that leaves each record's latency in {@code nanos}, and its send's in {@code calls}. */
    Map<String, Double> measureLatency(long[] nanos, long[] calls, Pass pass) throws Exception {
        var figures = measure(pass);
        Arrays.sort(nanos);
        figures.put("p50_ms", nanos[nanos.length / 2] / 1e6);
        figures.put("p99_ms", nanos[(int) (nanos.length * 0.99)] / 1e6);
        Arrays.sort(calls);
        figures.put("send_p99_us", calls[(int) (calls.length * 0.99)] / 1e3);
        return figures;
    }

    static String json(Map<String, Double> figures) {
        var members = figures.entrySet().stream().map(figure -> '"' + figure.getKey() + "\":" + figure.getValue());
        return members.collect(Collectors.joining(",", "{", "}"));
    }
}
