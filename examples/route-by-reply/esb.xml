<definitions xmlns="http://ws.apache.org/ns/synapse">

  <messageStore name="entries" class="badger"/>
  <messageStore name="rejected" class="badger"/>

  <proxy name="Entries">
    <target>
      <inSequence>
        <store messageStore="entries"/>
      </inSequence>
    </target>
  </proxy>

  <endpoint name="ledger">
    <address uri="http://127.0.0.1:8280/ledger"/>
  </endpoint>
  <messageProcessor name="book" class="route-by-reply" messageStore="entries" targetEndpoint="ledger">
    <parameter name="rejected.store">rejected</parameter>
    <parameter name="locked.wait">5s</parameter>
  </messageProcessor>

  <!-- This API stands in for your backend. March is locked at an entry's first attempt. -->
  <api name="Ledger" context="/ledger">
    <resource methods="POST">
      <inSequence>
        <property name="period" expression="json-eval($.period)"/>
        <filter xpath="$ctx:period = 'March' and $trp:ESB-Attempt = '1'">
          <property name="error" value="period locked"/>
          <sequence key="refuse"/>
        </filter>
        <filter source="json-eval($.amount)" regex="-.*">
          <property name="error" value="negative amount"/>
          <sequence key="refuse"/>
        </filter>
        <log level="custom">
          <property name="booked" expression="$ctx:period"/>
        </log>
        <respond/>
      </inSequence>
    </resource>
  </api>
  <sequence name="refuse">
    <payloadFactory media-type="json">
      <format>{"error": "$1"}</format>
      <args>
        <arg expression="$ctx:error"/>
      </args>
    </payloadFactory>
    <property name="HTTP_SC" scope="axis2" value="422"/>
    <respond/>
  </sequence>

</definitions>
