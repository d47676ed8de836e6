<?xml version="1.0" encoding="UTF-8"?>
<project version="4">
  <component name="dataSourceStorageLocal">
    <data-source name="foreign" uuid="2"><user-name>postgres</user-name></data-source>
    <data-source name="Grip" uuid="1"><user-name>reader</user-name></data-source>
  </component>
</project>
