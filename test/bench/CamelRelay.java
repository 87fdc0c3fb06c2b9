import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.camel.Exchange;
import org.apache.camel.ExchangePattern;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.component.jms.JmsComponent;
import org.apache.camel.component.netty.http.NettyHttpComponent;
import org.apache.camel.main.Main;
import org.messaginghub.pooled.jms.JmsPoolConnectionFactory;

/**
 * Store and forward in Apache Camel, with esb's guarantee: 202 after ActiveMQ has synced the message, and an acknowledgement
 * after its delivery. The arguments are the URL to listen at, the backend's, the broker's address, the deliveries at a time,
 * and the queue.
 */
public class CamelRelay extends RouteBuilder {
    // ActiveMQ handles one send at a time on each connection, and groups the syncs of different ones.
    static final int SENDERS = 64;

    final String[] args;

    CamelRelay(String[] args) {
        this.args = args;
    }

    public static void main(String[] args) throws Exception {
        Main main = new Main();
        main.configure().withStreamCachingEnabled(false).withJmxEnabled(false).addRoutesBuilder(new CamelRelay(args));
        main.run();
    }

    @Override
    public void configure() {
        ActiveMQConnectionFactory broker = new ActiveMQConnectionFactory("tcp://" + args[2]);
        broker.setCopyMessageOnSend(false);
        broker.setWatchTopicAdvisories(false);
        JmsPoolConnectionFactory pool = new JmsPoolConnectionFactory();
        pool.setConnectionFactory(broker);
        pool.setMaxConnections(SENDERS);
        getContext().addComponent("jms", JmsComponent.jmsComponent(pool));
        getContext().getComponent("netty-http", NettyHttpComponent.class).setMaximumPoolSize(SENDERS);

        from("netty-http:" + args[0])
                .convertBodyTo(byte[].class)
                .removeHeaders("*", Exchange.CONTENT_TYPE)
                .to(ExchangePattern.InOnly, "jms:queue:" + args[4] + "?deliveryPersistent=true&jmsMessageType=Bytes")
                .removeHeaders("*")
                .setBody(constant(""))
                .setHeader(Exchange.HTTP_RESPONSE_CODE, constant(202));

        from("jms:queue:" + args[4] + "?acknowledgementModeName=CLIENT_ACKNOWLEDGE&cacheLevelName=CACHE_CONSUMER&disableReplyTo=true"
                + "&concurrentConsumers=" + args[3])
                .removeHeaders("*", Exchange.CONTENT_TYPE)
                .to(args[1] + "?httpMethod=POST&connectionsPerRoute=64&skipResponseHeaders=true&cookieManagementDisabled=true");
    }
}
