import java.util.List;
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/**
 * Refuses topic settings as managed Kafka services do. It concerns only topics whose names start
 * with "managed" or "bounded", so that other tests can share the broker.
 */
public class ManagedPolicy implements CreateTopicPolicy {
    private static final List<String> EDITABLE =
        List.of("cleanup.policy", "max.message.bytes", "retention.bytes", "retention.ms");

    @Override
    public void validate(RequestMetadata request) {
        boolean bounded = request.topic().startsWith("bounded");
        if (!bounded && !request.topic().startsWith("managed")) {
            return;
        }
        Map<String, String> configs = request.configs();
        for (String name : configs.keySet()) {
            if (!EDITABLE.contains(name)) {
                throw new PolicyViolationException("Config property '" + name + "' is not editable.");
            }
        }
        if (Long.parseLong(configs.getOrDefault("max.message.bytes", "0")) > 8388608) {
            throw new PolicyViolationException("Config property 'max.message.bytes' exceeded max limit of 8388608.");
        }
        if (bounded && "-1".equals(configs.get("retention.ms"))) {
            throw new PolicyViolationException("Retention is at most 90 days.");
        }
    }

    @Override
    public void configure(Map<String, ?> configs) {}

    @Override
    public void close() {}
}
