import java.io.File;
import java.util.HashMap;
import java.util.Map;
import org.apache.qpid.server.SystemLauncher;
import org.apache.qpid.server.SystemLauncherListener.DefaultSystemLauncherListener;

/** Runs Qpid Broker-J in the working folder, from its initial-config.json. */
public class QpidBroker {
    public static void main(String[] args) throws Exception {
        SystemLauncher launcher = new SystemLauncher(new DefaultSystemLauncherListener() {
            @Override
            public void errorOnStartup(RuntimeException e) {
                e.printStackTrace();
                // The broker's threads would keep the JVM alive.
                Runtime.getRuntime().halt(1);
            }
        });
        Map<String, Object> attributes = new HashMap<>();
        attributes.put("type", "JSON");
        attributes.put("storePath", new File("config.json").getAbsolutePath());
        attributes.put("initialConfigurationLocation", new File("initial-config.json").toURI().toString());
        launcher.startup(attributes);
        System.out.println("Qpid is serving");
        Thread.currentThread().join();
    }
}
