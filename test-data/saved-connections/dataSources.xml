<?xml version="1.0" encoding="UTF-8"?>
<project version="4">
  <component name="DataSourceManagerImpl" format="xml" multifile-model="true">
    <data-source source="LOCAL" name="Grip" uuid="1">
      <driver-ref>sqlserver.ms</driver-ref>
      <jdbc-url>jdbc:sqlserver://127.0.0.1:14330;database=Idea</jdbc-url>
    </data-source>
    <data-source source="LOCAL" name="foreign" uuid="2">
      <driver-ref>postgresql</driver-ref>
      <jdbc-url>jdbc:postgresql://pg/a</jdbc-url>
    </data-source>
  </component>
</project>
