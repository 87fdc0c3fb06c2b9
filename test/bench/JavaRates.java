import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * The JMS store's yardstick. For each line "queue count size writers batch" it fills the queue,
 * drains it, and prints the nanoseconds of each and the number of repeats.
 */
public class JavaRates {
    static final int DIGITS = 12, STARTS = 1 << 20;
    static ActiveMQConnectionFactory factory;
    static String text;
    static int count, size, repeats;

    public static void main(String[] args) {
        try {
            factory = new ActiveMQConnectionFactory(args[0]);
            factory.setAlwaysSyncSend(true);
            factory.setWatchTopicAdvisories(false);
            factory.setCopyMessageOnSend(false);
            BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
            for (String line; (line = in.readLine()) != null; ) {
                String[] words = line.split(" ");
                count = Integer.parseInt(words[1]);
                size = Integer.parseInt(words[2]);
                StringBuilder letters = new StringBuilder();
                new Random(1).ints(STARTS + size, 'a', 'z' + 1).forEach(letters::appendCodePoint);
                text = letters.toString();
                long write = write(words[0], Integer.parseInt(words[3]));
                long drain = drain(words[0], Integer.parseInt(words[4]));
                System.out.println(write + " " + drain + " " + repeats);
            }
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    static String body(int n) {
        String number = Integer.toString(n);
        int start = (int) (n * 7919L % STARTS);
        return "0".repeat(DIGITS - number.length()) + number + text.substring(start, start + size - DIGITS);
    }

    static long write(String queue, int writers) throws Exception {
        List<Connection> connections = new ArrayList<>();
        List<Callable<Void>> work = new ArrayList<>();
        AtomicInteger taken = new AtomicInteger();
        for (int i = 0; i < writers; i++) {
            Connection connection = factory.createConnection();
            connections.add(connection);
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            MessageProducer producer = session.createProducer(session.createQueue(queue));
            producer.setDeliveryMode(DeliveryMode.PERSISTENT);
            work.add(() -> {
                for (int n; (n = taken.getAndIncrement()) < count; ) {
                    producer.send(session.createTextMessage(body(n)));
                }
                return null;
            });
        }
        ExecutorService threads = Executors.newFixedThreadPool(writers);
        long began = System.nanoTime();
        for (Future<Void> done : threads.invokeAll(work)) {
            done.get();
        }
        long elapsed = System.nanoTime() - began;
        threads.shutdown();
        for (Connection connection : connections) {
            connection.close();
        }
        return elapsed;
    }

    // A commit is Java's fastest confirmed acknowledgement: one sync serves the whole batch.
    static long drain(String queue, int batch) throws Exception {
        Connection connection = factory.createConnection();
        connection.start();
        Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
        BitSet seen = new BitSet(count);
        repeats = 0;
        long began = System.nanoTime();
        MessageConsumer consumer = session.createConsumer(session.createQueue(queue));
        for (int missing = count; missing > 0; session.commit()) {
            for (int held = 0; held < batch && missing > 0; held++) {
                // The broker may send no more until some are acknowledged.
                TextMessage message = (TextMessage) (held == 0 ? consumer.receive(60_000) : consumer.receive(1));
                if (message == null && held == 0) {
                    throw new Exception(missing + " of " + count + " accepted messages never arrived");
                }
                if (message == null) {
                    break;
                }
                int n = Integer.parseInt(message.getText(), 0, DIGITS, 10);
                if (n >= count || !message.getText().equals(body(n))) {
                    throw new Exception("a message arrived that was never sent");
                }
                if (seen.get(n)) {
                    repeats++;
                } else {
                    seen.set(n);
                    missing--;
                }
            }
        }
        long elapsed = System.nanoTime() - began;
        connection.close();
        return elapsed;
    }
}
