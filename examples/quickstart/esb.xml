<definitions xmlns="http://ws.apache.org/ns/synapse">

  <!-- A caller gets 202 once its message is on disk. -->
  <messageStore name="orders" class="badger"/>
  <proxy name="Orders">
    <target>
      <inSequence>
        <store messageStore="orders"/>
      </inSequence>
    </target>
  </proxy>

  <!-- A message leaves the store once the shop has answered 2xx. -->
  <endpoint name="shop">
    <address uri="http://127.0.0.1:8280/shop"/>
  </endpoint>
  <messageProcessor name="deliver" class="forwarding" messageStore="orders" targetEndpoint="shop">
    <parameter name="interval">0</parameter>
  </messageProcessor>

  <!-- This API stands in for your backend. -->
  <api name="Shop" context="/shop">
    <resource methods="POST">
      <inSequence>
        <log level="full"/>
        <respond/>
      </inSequence>
    </resource>
  </api>

</definitions>
