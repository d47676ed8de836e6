<?xml version="1.0"?>
<model xmlns="http://schemas.serviceml.org/smlif/2007/02">
  <instances xmlns:RegisteredServers="http://schemas.microsoft.com/sqlserver/RegisteredServers/2007/08">
    <document><data><RegisteredServers:RegisteredServer>
      <RegisteredServers:Name type="string">Registered</RegisteredServers:Name>
      <RegisteredServers:ServerName type="string">127.0.0.1,14330</RegisteredServers:ServerName>
      <RegisteredServers:ServerType type="ServerType">DatabaseEngine</RegisteredServers:ServerType>
      <RegisteredServers:ConnectionStringWithEncryptedPassword type="string">data source=127.0.0.1,14330;initial catalog=Shop;user id=reader;password=saved-secret==;pooling=False;encrypt=False;packet size=4096;column encryption setting=Enabled</RegisteredServers:ConnectionStringWithEncryptedPassword>
    </RegisteredServers:RegisteredServer></data></document>
    <document><data><RegisteredServers:RegisteredServer>
      <RegisteredServers:Name type="string">foreign</RegisteredServers:Name>
      <RegisteredServers:ServerName type="string">cubes</RegisteredServers:ServerName>
      <RegisteredServers:ServerType type="ServerType">AnalysisServices</RegisteredServers:ServerType>
    </RegisteredServers:RegisteredServer></data></document>
  </instances>
</model>
