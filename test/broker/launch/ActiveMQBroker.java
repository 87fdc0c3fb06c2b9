import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.List;
import java.util.Properties;
import javax.net.ssl.KeyManagerFactory;
import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.SslContext;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.security.AuthenticationUser;
import org.apache.activemq.security.AuthorizationEntry;
import org.apache.activemq.security.AuthorizationPlugin;
import org.apache.activemq.security.DefaultAuthorizationMap;
import org.apache.activemq.security.SimpleAuthenticationPlugin;
import org.apache.activemq.store.kahadb.KahaDBPersistenceAdapter;

/** Runs ActiveMQ 5 or 6 in the working folder. The arguments are key=value. */
public class ActiveMQBroker {
    public static void main(String[] args) {
        Properties settings = new Properties();
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        try {
            run(settings);
        } catch (Throwable e) {
            e.printStackTrace();
            // The broker's threads would keep the JVM alive.
            Runtime.getRuntime().halt(1);
        }
    }

    static void run(Properties settings) throws Exception {
        BrokerService broker = new BrokerService();
        broker.setUseJmx(false);
        broker.setDataDirectory("data");

        KahaDBPersistenceAdapter store = new KahaDBPersistenceAdapter();
        store.setDirectory(new File("data", "kahadb"));
        store.setJournalDiskSyncStrategy("always");
        store.setPreallocationStrategy("sparse_file");
        store.setJournalMaxFileLength(8 << 20);
        if (settings.containsKey("journal")) {
            store.setPreallocationStrategy("zeros");
            store.setJournalMaxFileLength(32 << 20);
        }
        long limit = Long.parseLong(settings.getProperty("limit"));
        if (limit > 0) {
            // Room comes back by whole journal files, and only at a cleanup.
            store.setJournalMaxFileLength((int) Math.max(16 << 10, Math.min(8 << 20, limit / 8)));
            store.setCheckpointInterval(250);
            store.setCleanupInterval(250);
        }
        broker.setPersistenceAdapter(store);
        broker.getSystemUsage().getStoreUsage().setLimit(limit > 0 ? limit : 4L << 30);
        broker.getSystemUsage().getTempUsage().setLimit(256 << 20);
        broker.getSystemUsage().getMemoryUsage().setLimit(256 << 20);

        if (settings.containsKey("user")) {
            AuthenticationUser user = new AuthenticationUser(settings.getProperty("user"), settings.getProperty("password"), "users");
            AuthenticationUser guest = new AuthenticationUser("guest", settings.getProperty("password"), "guests");
            DefaultAuthorizationMap rights = new DefaultAuthorizationMap();
            rights.put(new ActiveMQQueue(">"), grant("users"));
            rights.put(new ActiveMQTopic(">"), grant("users"));
            rights.put(new ActiveMQTopic("ActiveMQ.Advisory.>"), grant("guests"));
            broker.setPlugins(new BrokerPlugin[] {new SimpleAuthenticationPlugin(List.of(user, guest)), new AuthorizationPlugin(rights)});
        }
        String options = "?wireFormat.maxFrameSize=" + settings.getProperty("frame");
        broker.addConnector("tcp://" + settings.getProperty("tcp") + options);
        if (settings.containsKey("ssl")) {
            broker.setSslContext(tls());
            broker.addConnector("ssl://" + settings.getProperty("ssl") + options);
        }
        broker.start();
        broker.waitUntilStarted();
        System.out.println("ActiveMQ is serving");
        broker.waitUntilStopped();
    }

    static AuthorizationEntry grant(String group) throws Exception {
        AuthorizationEntry entry = new AuthorizationEntry();
        entry.setRead(group);
        entry.setWrite(group);
        entry.setAdmin(group);
        return entry;
    }

    static SslContext tls() throws Exception {
        Certificate[] chain;
        try (var in = Files.newInputStream(Path.of("chain.der"))) {
            chain = CertificateFactory.getInstance("X.509").generateCertificates(in).toArray(new Certificate[0]);
        }
        var key = KeyFactory.getInstance(chain[0].getPublicKey().getAlgorithm())
                .generatePrivate(new PKCS8EncodedKeySpec(Files.readAllBytes(Path.of("key.der"))));
        char[] password = "in memory".toCharArray();
        KeyStore keys = KeyStore.getInstance("PKCS12");
        keys.load(null, null);
        keys.setKeyEntry("broker", key, password, chain);
        KeyManagerFactory managers = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
        managers.init(keys, password);
        return new SslContext(managers.getKeyManagers(), null, null);
    }
}
