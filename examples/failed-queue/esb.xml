<definitions xmlns="http://ws.apache.org/ns/synapse">

  <messageStore name="stock_message_queue" class="badger"/>
  <messageStore name="failed_stock_message_queue" class="badger"/>

  <proxy name="Stock">
    <target>
      <inSequence>
        <store messageStore="stock_message_queue"/>
      </inSequence>
    </target>
  </proxy>

  <endpoint name="stock">
    <address uri="http://127.0.0.1:9000/stock"/>
  </endpoint>
  <messageProcessor name="forward_stock" class="failed-queue" messageStore="stock_message_queue" targetEndpoint="stock">
    <parameter name="interval">0</parameter>
    <parameter name="client.retry.interval">500</parameter>
    <parameter name="max.delivery.attempts">3</parameter>
    <parameter name="failed.store">failed_stock_message_queue</parameter>
  </messageProcessor>

</definitions>
