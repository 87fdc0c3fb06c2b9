<definitions xmlns="http://ws.apache.org/ns/synapse">

  <!-- Every node shares this store. -->
  <messageStore name="orders" class="kafka">
    <parameter name="brokers">127.0.0.1:9092</parameter>
    <parameter name="topic">orders</parameter>
    <parameter name="partitions">4</parameter>
    <!-- One customer's orders share a partition, and so keep their order. -->
    <parameter name="key">json-eval($.customer)</parameter>
    <parameter name="store.producer.guaranteed.delivery.enable">true</parameter>
    <parameter name="store.failover.message.store.name">orders-failover</parameter>
  </messageStore>

  <!-- Each node has its own, which takes messages while Kafka is away. -->
  <messageStore name="orders-failover" class="badger"/>
  <messageProcessor name="move-back" class="failover" messageStore="orders-failover">
    <parameter name="message.target.store.name">orders</parameter>
    <parameter name="interval">0</parameter>
  </messageProcessor>

  <proxy name="Orders">
    <target>
      <inSequence>
        <property name="FORCE_SC_ACCEPTED" value="true" scope="axis2"/>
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
