<definitions xmlns="http://ws.apache.org/ns/synapse">

  <proxy name="Sign">
    <target>
      <inSequence>
        <class name="sign">
          <property name="secret" value="$SYSTEM:SIGNING_SECRET"/>
        </class>
        <call>
          <endpoint>
            <address uri="http://127.0.0.1:8280/partner"/>
          </endpoint>
        </call>
        <respond/>
      </inSequence>
    </target>
  </proxy>

  <!-- This API stands in for your backend. -->
  <api name="Partner" context="/partner">
    <resource methods="POST">
      <inSequence>
        <log level="custom">
          <property name="signature" expression="$trp:X-Signature"/>
        </log>
        <respond/>
      </inSequence>
    </resource>
  </api>

</definitions>
