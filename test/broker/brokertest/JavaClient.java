import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQMessage;

/** Answers each line of JSON on its input with one on its output. java.go has the format. */
public class JavaClient {
    static final ObjectMapper JSON = new ObjectMapper();
    static final Map<Destination, MessageConsumer> subscribers = new HashMap<>();
    static ActiveMQConnectionFactory factory;
    static ActiveMQConnection connection;
    static Session session;

    /** The arguments are the broker's URL, the user and the password. */
    public static void main(String[] args) throws Exception {
        factory = new ActiveMQConnectionFactory(args[1], args[2], args[0]);
        factory.setTrustedPackages(List.of("java.lang"));
        factory.setSendAcksAsync(false);
        factory.setWatchTopicAdvisories(false);
        // So that no more are taken from a queue than were asked for.
        factory.getPrefetchPolicy().setQueuePrefetch(0);
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            ObjectNode reply = JSON.createObjectNode();
            try {
                serve(JSON.readTree(line), reply.putArray("Messages"));
            } catch (Exception e) {
                e.printStackTrace();
                reply.put("Error", e.toString());
            }
            System.out.write(JSON.writeValueAsString(reply).getBytes(StandardCharsets.UTF_8));
            System.out.println();
        }
        System.exit(0);
    }

    static void serve(JsonNode request, ArrayNode received) throws Exception {
        if (session == null || connection.isTransportFailed()) {
            subscribers.clear();
            connection = (ActiveMQConnection) factory.createConnection();
            connection.start();
            session = connection.createSession(false, Session.CLIENT_ACKNOWLEDGE);
        }
        Destination where = ActiveMQDestination.createDestination(request.get("Destination").asText(), ActiveMQDestination.QUEUE_TYPE);
        if (request.has("Receive")) {
            receive(where, request.get("Receive").asInt(), request.get("Millis").asLong(), received);
            return;
        }
        MessageProducer producer = session.createProducer(where);
        for (JsonNode m : request.path("Send")) {
            int priority = m.get("Priority").asInt();
            connection.setUseCompression(m.get("Compress").asBoolean());
            producer.send(toMessage(m), DeliveryMode.PERSISTENT, priority == 0 ? Message.DEFAULT_PRIORITY : priority, 0);
        }
        producer.close();
    }

    static void receive(Destination where, int n, long millis, ArrayNode received) throws Exception {
        MessageConsumer consumer = subscribers.containsKey(where) ? subscribers.get(where) : session.createConsumer(where);
        boolean topic = where instanceof Topic;
        if (topic) {
            subscribers.put(where, consumer);
        }
        Message last = null;
        while (received.size() < n) {
            last = consumer.receive(millis);
            if (last == null) {
                throw new java.util.concurrent.TimeoutException("only " + received.size() + " of " + n + " messages came");
            }
            describe((ActiveMQMessage) last, received.addObject());
        }
        if (last != null) {
            last.acknowledge();
        }
        if (!topic) {
            consumer.close();
            // Closing a consumer is not confirmed. Making a producer is, and comes after it.
            session.createProducer(null).close();
        }
    }

    static Message toMessage(JsonNode m) throws Exception {
        String text = m.get("Text").asText();
        Message message = switch (m.get("Kind").asText()) {
            case "text" -> session.createTextMessage(text);
            case "object" -> session.createObjectMessage(text);
            case "bytes" -> {
                BytesMessage bytes = session.createBytesMessage();
                if (m.hasNonNull("Bytes")) {
                    bytes.writeBytes(m.get("Bytes").binaryValue());
                }
                yield bytes;
            }
            case "stream" -> {
                StreamMessage stream = session.createStreamMessage();
                stream.writeString(text);
                yield stream;
            }
            case "map" -> {
                MapMessage map = session.createMapMessage();
                for (JsonNode entry : m.path("Map")) {
                    map.setObject(entry.get("Name").asText(), value(entry));
                }
                yield map;
            }
            default -> throw new IllegalArgumentException("Kind is " + m.get("Kind") + ", not text, bytes, map, object or stream");
        };
        for (JsonNode entry : m.path("Properties")) {
            String name = entry.get("Name").asText();
            Object value = value(entry);
            if (value instanceof byte[]) {
                // JMS has no such property, but OpenWire has.
                ((ActiveMQMessage) message).setProperty(name, value);
            } else {
                message.setObjectProperty(name, value);
            }
        }
        message.setJMSCorrelationID(orNull(m.get("CorrelationID").asText()));
        message.setJMSType(orNull(m.get("Type").asText()));
        return message;
    }

    static String orNull(String s) {
        return s.isEmpty() ? null : s;
    }

    static void describe(ActiveMQMessage message, ObjectNode m) throws Exception {
        m.put("ID", message.getJMSMessageID()).put("CorrelationID", message.getJMSCorrelationID()).put("Type", message.getJMSType());
        m.put("Priority", message.getJMSPriority()).put("Persistent", message.isPersistent()).put("Compress", message.isCompressed());
        if (message instanceof TextMessage text) {
            m.put("Kind", "text").put("Text", text.getText());
        } else if (message instanceof ObjectMessage object) {
            m.put("Kind", "object").put("Text", (String) object.getObject());
        } else if (message instanceof StreamMessage stream) {
            m.put("Kind", "stream").put("Text", stream.readString());
        } else if (message instanceof BytesMessage bytes) {
            byte[] body = new byte[(int) bytes.getBodyLength()];
            bytes.readBytes(body);
            m.put("Kind", "bytes").put("Bytes", body);
        } else if (message instanceof MapMessage map) {
            ArrayNode entries = m.put("Kind", "map").putArray("Map");
            for (Enumeration<?> names = map.getMapNames(); names.hasMoreElements(); ) {
                String name = (String) names.nextElement();
                add(entries, name, map.getObject(name));
            }
        }
        ArrayNode properties = m.putArray("Properties");
        for (Enumeration<?> names = message.getPropertyNames(); names.hasMoreElements(); ) {
            String name = (String) names.nextElement();
            add(properties, name, message.getObjectProperty(name));
        }
    }

    static Object value(JsonNode entry) {
        String text = entry.get("Value").asText();
        return switch (entry.get("Class").asText()) {
            case "null" -> null;
            case "Boolean" -> Boolean.valueOf(text);
            case "Byte" -> Byte.valueOf(text);
            case "Short" -> Short.valueOf(text);
            case "Integer" -> Integer.valueOf(text);
            case "Long" -> Long.valueOf(text);
            case "Float" -> Float.valueOf(text);
            case "Double" -> Double.valueOf(text);
            case "byte[]" -> Base64.getDecoder().decode(text);
            default -> text;
        };
    }

    static void add(ArrayNode entries, String name, Object value) {
        entries.addObject().put("Name", name).put("Class", value == null ? "null" : value.getClass().getSimpleName())
                .put("Value", value instanceof byte[] bytes ? Base64.getEncoder().encodeToString(bytes) : String.valueOf(value));
    }
}
