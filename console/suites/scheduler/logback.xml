<?xml version="1.0" encoding="UTF-8"?>
<!-- Replaces the admin jar's own, which writes under /data/applogs. -->
<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <encoder>
      <charset>UTF-8</charset>
      <!-- One line an event, root cause first: an outage would else log megabytes of stack. -->
      <pattern>%d{HH:mm:ss.SSS} %-5level %logger{0} %.-300replace(%rEx{0} %msg){'\s+', ' '}%n</pattern>
    </encoder>
  </appender>
  <!-- At INFO it prints every group's access token. -->
  <logger name="com.xxl.job.admin.business.scheduler.thread.JobRegistryHelper" level="WARN"/>
  <!-- These have a line for every job, which the rows tell better. -->
  <logger name="com.xxl.job.admin.business.service" level="WARN"/>
  <logger name="com.xxl.job.core.executor" level="WARN"/>
  <logger name="com.xxl.job.core.thread.JobThread" level="WARN"/>
  <logger name="com.xxl.job" level="INFO"/>
  <root level="WARN">
    <appender-ref ref="console"/>
  </root>
</configuration>
