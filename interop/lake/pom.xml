<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>rowcast</groupId>
  <artifactId>spark-s3</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <!-- What Spark needs to read S3. The AWS SDK's few modules stand in for its 640 MB bundle. -->
  <properties>
    <sdk>2.29.52</sdk>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId><artifactId>hadoop-aws</artifactId><version>3.4.2</version>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency><groupId>software.amazon.awssdk</groupId><artifactId>s3-transfer-manager</artifactId><version>${sdk}</version></dependency>
    <dependency><groupId>software.amazon.awssdk</groupId><artifactId>apache-client</artifactId><version>${sdk}</version></dependency>
  </dependencies>
</project>
