<!-- Every kind of secret. The test fills in the addresses, and adds a store and a processor for each endpoint. -->
<api name="Keys" context="/keys">
  <handlers><handler class="api-key"><property name="keys" value="partners.keys"/></handler></handlers>
  <resource methods="POST" inSequence="take"/>
</api>
<api name="Users" context="/users">
  <handlers><handler class="basic"><property name="users" value="users.htpasswd"/></handler></handlers>
  <resource methods="POST" inSequence="take"/>
</api>
<api name="Tokens" context="/tokens">
  <handlers>
    <handler class="jwt">
      <property name="jwks" value="jwks.json"/>
      <property name="issuer" value="login"/>
      <property name="audience" value="esb"/>
    </handler>
  </handlers>
  <resource methods="POST" inSequence="take"/>
</api>
<api name="Hooks" context="/hooks">
  <handlers>
    <handler class="signature">
      <property name="scheme" value="github"/>
      <property name="secret" value="{wso2:vault-lookup('hook')}"/>
      <property name="previous.secret" value="$SYSTEM:HOOK_BEFORE"/>
    </handler>
  </handlers>
  <resource methods="POST" inSequence="take"/>
</api>
<sequence name="take">
  <log level="full"><property name="from" expression="$ctx:ESB_CALLER"/></log>
  <store messageStore="kept"/>
</sequence>
<messageStore name="kept" class="badger">
  <parameter name="track.key">concat('order ', wso2:vault-lookup('in-store'))</parameter>
</messageStore>
<messageStore name="failed" class="badger"/>

<proxy name="Fault">
  <target>
    <inSequence>
      <property name="one" expression="wso2:vault-lookup('in-flow')"/>
      <property name="two" expression="wso2:vault-lookup('IN_FLOW')"/>
      <log level="custom"><property name="both" expression="concat($ctx:one, ' ', base64Encode($ctx:two))"/></log>
      <header name="X-Team" scope="transport" expression="$ctx:one"/>
      <header name="X-Region" scope="transport" expression="$ctx:two"/>
      <call><endpoint><address uri="ERP/flow"/></endpoint></call>
      <log level="full"/>
      <throwError type="E" errorMessage="{concat('no use for ', $ctx:one, ' or ', $ctx:two)}"/>
    </inSequence>
  </target>
</proxy>
<inboundEndpoint name="Door" protocol="http" sequence="take">
  <parameters><parameter name="inbound.http.port">{wso2:vault-lookup('port')}</parameter></parameters>
</inboundEndpoint>

<sequence name="choke">
  <log level="full"/>
  <throwError type="E" errorMessage="{concat('cannot use ', $trp:X-Echo)}"/>
</sequence>

<endpoint name="basic">
  <address uri="ERP/basic">
    <authentication><basicAuth><username>esb</username><password>$SYSTEM:ERP_LOGIN</password></basicAuth></authentication>
  </address>
</endpoint>
<endpoint name="client">
  <address uri="ERP/client">
    <authentication><oauth><clientCredentials>
      <clientId>esb</clientId><clientSecret>{wso2:vault-lookup('client')}</clientSecret><tokenUrl>ISSUER/client</tokenUrl>
    </clientCredentials></oauth></authentication>
  </address>
</endpoint>
<endpoint name="owner">
  <address uri="ERP/owner">
    <authentication><oauth><passwordCredentials>
      <clientId>esb</clientId><clientSecret>$SYSTEM:OWNER_CLIENT</clientSecret><tokenUrl>ISSUER/owner</tokenUrl>
      <username>ann</username><password>$SYSTEM:OWNER_LOGIN</password><authMode>payload</authMode>
    </passwordCredentials></oauth></authentication>
  </address>
</endpoint>
<endpoint name="code">
  <address uri="ERP/code">
    <authentication><oauth><authorizationCode>
      <clientId>esb</clientId><clientSecret>WRITTEN</clientSecret><tokenUrl>ISSUER/code</tokenUrl>
      <refreshToken>$SYSTEM:CODE_REFRESH</refreshToken>
    </authorizationCode></oauth></authentication>
  </address>
</endpoint>
<endpoint name="denied">
  <address uri="ERP/denied">
    <authentication><oauth><passwordCredentials>
      <clientId>esb</clientId><clientSecret>$SYSTEM:DENIED_CLIENT</clientSecret><tokenUrl>ISSUER/denied</tokenUrl>
      <username>ann</username><password>$SYSTEM:DENIED_LOGIN</password>
    </passwordCredentials></oauth></authentication>
  </address>
</endpoint>
<endpoint name="signed">
  <address uri="SECURE/signed">
    <tls ca="cert.pem" cert="cert.pem" key="key.pem"/>
    <sign secret="$SYSTEM:SIGN_WITH"/>
  </address>
</endpoint>
<endpoint name="vault">
  <address uri="ERP/{wso2:vault-lookup('in-path')}?code={wso2:vault-lookup('IN_QUERY')}"/>
  <property name="X-Team" scope="transport" expression="wso2:vault-lookup('in-header')"/>
</endpoint>
<endpoint name="barred"><address uri="ERP/barred"/></endpoint>
