import java.util.Set;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.security.CheckType;
import org.apache.activemq.artemis.core.security.Role;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;
import org.apache.activemq.artemis.spi.core.security.ActiveMQSecurityManager;

/** Runs ActiveMQ Artemis in the working folder, as its broker.properties says. The argument is host:port. */
public class ArtemisBroker {
    public static void main(String[] args) {
        try {
            run(args[0]);
        } catch (Throwable e) {
            e.printStackTrace();
            // The broker's threads would keep the JVM alive.
            Runtime.getRuntime().halt(1);
        }
    }

    static void run(String address) throws Exception {
        ConfigurationImpl config = new ConfigurationImpl();
        config.addAcceptorConfiguration("artemis", "tcp://" + address + "?supportAdvisory=false");
        config.parseProperties("broker.properties");
        // Artemis only notes a property that it could not apply.
        String status = config.getStatus();
        if (status.contains("\"reason\"")) {
            throw new IllegalArgumentException("a setting was refused: " + status);
        }
        EmbeddedActiveMQ broker = new EmbeddedActiveMQ().setConfiguration(config).setSecurityManager(new Users());
        broker.start();
        if (!broker.getActiveMQServer().isActive() || !broker.getActiveMQServer().getRemotingService().getAcceptor("artemis").isStarted()) {
            throw new IllegalStateException("the broker did not start");
        }
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            try {
                broker.stop();
            } catch (Exception e) {
                e.printStackTrace();
            }
        }));
        System.out.println("Artemis is serving");
        Thread.currentThread().join();
    }

    /** Anybody may log in and do anything. A user such as "no-send" lacks that one permission. */
    static class Users implements ActiveMQSecurityManager {
        @Override
        public boolean validateUser(String user, String password) {
            return true;
        }

        @Override
        public boolean validateUserAndRole(String user, String password, Set<Role> roles, CheckType permission) {
            return !("no-" + permission).equalsIgnoreCase(user);
        }
    }
}
