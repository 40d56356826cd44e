import java.io.IOException;
import java.util.HexFormat;
import org.apache.kafka.common.serialization.DoubleSerializer;
import org.apache.kafka.common.serialization.FloatSerializer;
import org.apache.kafka.common.serialization.IntegerSerializer;
import org.apache.kafka.common.serialization.LongSerializer;
import org.apache.kafka.common.serialization.ShortSerializer;

/** Prints in hex what Kafka's serializers make of each "TYPE NUMBER" on stdin. A float is given by its bits. */
public final class SerializeNumbers {
    public static void main(String[] args) throws IOException {
        for (String line : new String(System.in.readAllBytes()).lines().toList()) {
            String[] words = line.split(" ");
            System.out.println(HexFormat.of().formatHex(serialize(words[0], Long.parseLong(words[1]))));
        }
    }

    private static byte[] serialize(String type, long number) {
        return switch (type) {
            case "short" -> new ShortSerializer().serialize("", (short) number);
            case "int" -> new IntegerSerializer().serialize("", (int) number);
            case "long" -> new LongSerializer().serialize("", number);
            case "float" -> new FloatSerializer().serialize("", Float.intBitsToFloat((int) number));
            case "double" -> new DoubleSerializer().serialize("", Double.longBitsToDouble(number));
            default -> throw new IllegalArgumentException(type);
        };
    }
}
