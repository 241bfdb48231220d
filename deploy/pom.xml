<?xml version="1.0" encoding="UTF-8"?>
<!-- Builds Beam's runner for Flink or for Spark into one jar: mvn -f deploy/pom.xml -P flink -Dto=FOLDER package -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tagmine</groupId>
  <artifactId>beam-runner</artifactId>
  <version>1</version>

  <properties>
    <beam.version>2.77.0</beam.version>
    <spark.version>4.3.0</spark.version>
    <to>${project.basedir}/../build</to>
  </properties>

  <profiles>
    <!-- This jar is uploaded with every job, so it leaves out Flink itself, which the cluster has. -->
    <profile>
      <id>flink</id>
      <properties>
        <jar>beam-flink</jar>
        <main>org.apache.beam.runners.flink.FlinkPipelineRunner</main>
      </properties>
      <dependencies>
        <dependency>
          <groupId>org.apache.beam</groupId>
          <artifactId>beam-runners-flink-2.1</artifactId>
          <version>${beam.version}</version>
          <exclusions>
            <exclusion><groupId>org.apache.flink</groupId><artifactId>*</artifactId></exclusion>
            <exclusion><groupId>com.esotericsoftware</groupId><artifactId>*</artifactId></exclusion>
          </exclusions>
        </dependency>
      </dependencies>
    </profile>

    <!-- This jar is a job server with Spark in it. -->
    <profile>
      <id>spark</id>
      <properties>
        <jar>beam-spark</jar>
        <main>org.apache.beam.runners.spark.SparkJobServerDriver</main>
      </properties>
      <!-- Spark's version of Jackson. Maven would mix it with Beam's older one. -->
      <dependencyManagement>
        <dependencies>
          <dependency>
            <groupId>com.fasterxml.jackson</groupId>
            <artifactId>jackson-bom</artifactId>
            <version>2.21.2</version>
            <type>pom</type>
            <scope>import</scope>
          </dependency>
        </dependencies>
      </dependencyManagement>
      <dependencies>
        <dependency>
          <groupId>org.apache.spark</groupId>
          <artifactId>spark-streaming_2.13</artifactId>
          <version>${spark.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.beam</groupId>
          <artifactId>beam-runners-spark-4</artifactId>
          <version>${beam.version}</version>
          <exclusions>
            <exclusion><groupId>org.apache.spark</groupId><artifactId>*</artifactId></exclusion>
          </exclusions>
        </dependency>
      </dependencies>
    </profile>
  </profiles>

  <build>
    <directory>${to}/${jar}</directory>
    <plugins>
      <plugin>
        <artifactId>maven-enforcer-plugin</artifactId>
        <version>3.8.0</version>
        <executions>
          <execution>
            <goals><goal>enforce</goal></goals>
            <configuration>
              <rules>
                <requireJavaVersion><version>25</version></requireJavaVersion>
                <requireMavenVersion><version>3.10</version></requireMavenVersion>
              </rules>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <version>3.6.2</version>
        <executions>
          <execution>
            <phase>package</phase>
            <goals><goal>shade</goal></goals>
            <configuration>
              <outputFile>${to}/${jar}.jar</outputFile>
              <createDependencyReducedPom>false</createDependencyReducedPom>
              <filters>
                <filter>
                  <artifact>*:*</artifact>
                  <excludes>
                    <exclude>META-INF/*.SF</exclude>
                    <exclude>META-INF/*.DSA</exclude>
                    <exclude>META-INF/*.RSA</exclude>
                  </excludes>
                </filter>
              </filters>
              <transformers>
                <transformer implementation="org.apache.maven.plugins.shade.resource.ServicesResourceTransformer"/>
                <transformer implementation="org.apache.maven.plugins.shade.resource.ManifestResourceTransformer">
                  <mainClass>${main}</mainClass>
                </transformer>
              </transformers>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
