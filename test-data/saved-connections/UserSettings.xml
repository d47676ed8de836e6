<?xml version="1.0" encoding="utf-8"?>
<SqlStudio><SSMS><ConnectionOptions><ServerTypes><Element><Value><ServerTypeItem><Servers>
  <Element><Item><ServerConnectionItem><Connections><Element><Item><ServerConnectionSettings>
    <Password>saved-secret</Password>
    <Instance>127.0.0.1,14330</Instance>
    <UserName>reader</UserName>
    <ServerType>8c91a03d-f9b4-46c0-a305-b5dcc79ff907</ServerType>
    <AuthenticationMethod>1</AuthenticationMethod>
    <Database>Recent</Database>
  </ServerConnectionSettings></Item></Element></Connections></ServerConnectionItem></Item></Element>
  <Element><Item><ServerConnectionItem><Connections><Element><Item><ServerConnectionSettings>
    <Instance>db1\SALES</Instance>
    <UserName>CORP\ada</UserName>
    <ServerType>8c91a03d-f9b4-46c0-a305-b5dcc79ff907</ServerType>
    <AuthenticationMethod>0</AuthenticationMethod>
    <Database />
  </ServerConnectionSettings></Item></Element></Connections></ServerConnectionItem></Item></Element>
</Servers></ServerTypeItem></Value></Element></ServerTypes></ConnectionOptions></SSMS></SqlStudio>
