<definitions xmlns="http://ws.apache.org/ns/synapse">

  <proxy name="Mask">
    <target>
      <inSequence>
        <class name="mask">
          <property name="fields" value="card, pin"/>
        </class>
        <respond/>
      </inSequence>
    </target>
  </proxy>

</definitions>
