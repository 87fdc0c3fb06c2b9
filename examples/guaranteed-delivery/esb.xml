<definitions xmlns="http://ws.apache.org/ns/synapse">

  <messageStore name="payments" class="badger"/>
  <proxy name="Payments">
    <target>
      <inSequence>
        <store messageStore="payments"/>
      </inSequence>
    </target>
  </proxy>

  <endpoint name="bank">
    <address uri="http://127.0.0.1:9000/payments"/>
  </endpoint>
  <messageProcessor name="pay" class="forwarding" messageStore="payments" targetEndpoint="bank">
    <parameter name="interval">0</parameter>
    <parameter name="client.retry.interval">1000</parameter>
    <!-- Never give up. By default the processor deactivates after 4 attempts. -->
    <parameter name="max.delivery.attempts">-1</parameter>
  </messageProcessor>

</definitions>
