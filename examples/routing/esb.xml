<definitions xmlns="http://ws.apache.org/ns/synapse">

  <messageStore name="routed" class="badger"/>
  <messageStore name="review" class="badger"/>

  <api name="Orders" context="/orders">
    <resource methods="POST">
      <inSequence>
        <!-- An XML order becomes JSON. A JSON order keeps its bytes. -->
        <filter xmlns:s="urn:shop" xpath="$body/s:order">
          <payloadFactory media-type="json">
            <format>{"item":"$1","quantity":$2}</format>
            <args>
              <arg expression="//s:item"/>
              <arg expression="//s:quantity"/>
            </args>
          </payloadFactory>
        </filter>

        <switch source="json-eval($.quantity)">
          <case regex="[1-9][0-9]?"><store messageStore="routed"/></case>
          <case regex="[1-9][0-9]+"><store messageStore="review"/></case>
          <default>
            <payloadFactory media-type="json">
              <format>{"error":"an order needs a quantity"}</format>
            </payloadFactory>
            <property name="HTTP_SC" value="400" scope="axis2"/>
            <respond/>
          </default>
        </switch>
      </inSequence>
    </resource>
  </api>

  <endpoint name="shop">
    <address uri="http://127.0.0.1:8280/shop"/>
  </endpoint>
  <messageProcessor name="route" class="forwarding" messageStore="routed" targetEndpoint="shop">
    <parameter name="interval">0</parameter>
  </messageProcessor>

  <!-- This API stands in for your backend. -->
  <api name="Shop" context="/shop">
    <resource methods="POST">
      <inSequence>
        <log level="custom"><property name="item" expression="json-eval($.item)"/></log>
        <respond/>
      </inSequence>
    </resource>
  </api>

</definitions>
