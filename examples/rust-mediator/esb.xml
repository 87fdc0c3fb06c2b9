<definitions xmlns="http://ws.apache.org/ns/synapse">

  <api name="Orders" context="/orders">
    <resource methods="POST">
      <inSequence>
        <class name="require-field">
          <property name="path" value="$.customer"/>
          <property name="header" value="X-Customer"/>
        </class>
        <respond/>
      </inSequence>
    </resource>
  </api>

</definitions>
