<definitions xmlns="http://ws.apache.org/ns/synapse">

  <proxy name="Publish">
    <target>
      <inSequence>
        <property name="OUT_ONLY" value="true"/>
        <send>
          <endpoint>
            <address uri="jms:/Prices?transport.jms.ConnectionFactoryJNDIName=TopicConnectionFactory"/>
          </endpoint>
        </send>
      </inSequence>
    </target>
  </proxy>

  <inboundEndpoint name="prices" protocol="jms" sequence="onPrice">
    <parameters>
      <parameter name="transport.jms.ConnectionFactoryJNDIName">TopicConnectionFactory</parameter>
      <parameter name="transport.jms.ConnectionFactoryType">topic</parameter>
      <parameter name="transport.jms.Destination">Prices</parameter>
      <parameter name="transport.jms.SubscriptionDurable">true</parameter>
      <parameter name="transport.jms.DurableSubscriberClientID">shop</parameter>
      <parameter name="transport.jms.DurableSubscriberName">prices</parameter>
    </parameters>
  </inboundEndpoint>

  <sequence name="onPrice">
    <log level="custom">
      <property name="new price" expression="json-eval($.price)"/>
    </log>
  </sequence>

</definitions>
