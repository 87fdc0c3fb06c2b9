<definitions xmlns="http://ws.apache.org/ns/synapse">

  <messageStore name="orders" class="org.apache.synapse.message.store.impl.jms.JmsStore">
    <parameter name="java.naming.provider.url">conf/jndi.properties</parameter>
    <parameter name="store.jms.destination">Orders</parameter>
  </messageStore>

  <proxy name="Orders">
    <target>
      <inSequence>
        <store messageStore="orders"/>
      </inSequence>
    </target>
  </proxy>

  <endpoint name="shop">
    <address uri="http://127.0.0.1:9000/orders"/>
  </endpoint>
  <messageProcessor name="deliver" class="forwarding" messageStore="orders" targetEndpoint="shop">
    <parameter name="interval">0</parameter>
    <parameter name="max.delivery.attempts">-1</parameter>
  </messageProcessor>

</definitions>
