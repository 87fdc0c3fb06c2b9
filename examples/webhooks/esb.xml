<definitions xmlns="http://ws.apache.org/ns/synapse">

  <api name="Payments" context="/payments">
    <handlers>
      <handler class="signature">
        <property name="scheme" value="standard-webhooks"/>
        <property name="secret" value="{wso2:vault-lookup('webhook-secret')}"/>
      </handler>
    </handlers>
    <resource methods="POST">
      <inSequence>
        <store messageStore="payments"/>
      </inSequence>
    </resource>
  </api>

  <messageStore name="payments" class="badger">
    <!-- The signature covers webhook-id, so a copied request cannot be given another. -->
    <parameter name="idempotency.key">$trp:webhook-id</parameter>
    <!-- Longer than the sender goes on retrying, which is often three days. -->
    <parameter name="idempotency.window">96h</parameter>
    <parameter name="track.key">json-eval($.data.payment)</parameter>
  </messageStore>
  <messageStore name="refused" class="badger"/>

  <endpoint name="erp">
    <http method="post" uri-template="http://127.0.0.1:9000/payments">
      <authentication>
        <oauth>
          <clientCredentials>
            <clientId>esb</clientId>
            <clientSecret>{wso2:vault-lookup('erp-secret')}</clientSecret>
            <tokenUrl>http://127.0.0.1:9000/token</tokenUrl>
          </clientCredentials>
        </oauth>
      </authentication>
    </http>
  </endpoint>

  <messageProcessor name="book" class="forwarding" messageStore="payments" targetEndpoint="erp">
    <parameter name="interval">0</parameter>
    <!-- A payment that the ERP refuses is parked at once. Any other failure is retried without limit. -->
    <parameter name="fail.status.codes">400, 422</parameter>
    <parameter name="message.processor.failMessagesStore">refused</parameter>
    <parameter name="max.delivery.attempts">-1</parameter>
  </messageProcessor>

</definitions>
