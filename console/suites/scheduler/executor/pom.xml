<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>labdeck</groupId>
  <artifactId>scheduler-executor</artifactId>
  <version>1</version>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <!-- labdeck fills lib/ from the user's two files: see ../inputs.py. -->
  <dependencies>
    <!-- Not compiled against. Listed so that they are frozen, and found by this order. -->
    <dependency>
      <groupId>supplied</groupId>
      <artifactId>xxl-job-admin</artifactId>
      <version>1</version>
      <scope>system</scope>
      <systemPath>${project.basedir}/lib/admin.jar</systemPath>
    </dependency>
    <dependency>
      <groupId>supplied</groupId>
      <artifactId>xxl-job-schema</artifactId>
      <version>1</version>
      <scope>system</scope>
      <systemPath>${project.basedir}/lib/schema.sql</systemPath>
    </dependency>

    <!-- Out of the admin jar, so that both ends speak one protocol. -->
    <dependency>
      <groupId>supplied</groupId>
      <artifactId>xxl-job-core</artifactId>
      <version>1</version>
      <scope>system</scope>
      <systemPath>${project.basedir}/lib/xxl-job-core.jar</systemPath>
    </dependency>
    <dependency>
      <groupId>supplied</groupId>
      <artifactId>netty-transport</artifactId>
      <version>1</version>
      <scope>system</scope>
      <systemPath>${project.basedir}/lib/netty-transport.jar</systemPath>
    </dependency>
    <dependency>
      <groupId>supplied</groupId>
      <artifactId>netty-common</artifactId>
      <version>1</version>
      <scope>system</scope>
      <systemPath>${project.basedir}/lib/netty-common.jar</systemPath>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <proc>none</proc>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
