package labdeck.capture;

import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import javax.management.Attribute;
import javax.management.InstanceNotFoundException;
import javax.management.JMException;
import javax.management.MBeanServer;
import javax.management.ObjectName;

/** What Debezium's MBeans say at one moment. They are this JVM's, so never an earlier attempt's. */
record Metrics(List<Bean> beans) {
    private static final String[] ATTRIBUTES = {
        "SnapshotCompleted", "SnapshotRunning", "SnapshotAborted", "SnapshotSkipped", "Connected"
    };

    record Bean(String objectName, Map<String, Object> attributes) {}

    static Metrics read() throws JMException {
        MBeanServer server = ManagementFactory.getPlatformMBeanServer();
        List<Bean> beans = new ArrayList<>();
        for (ObjectName name : server.queryNames(new ObjectName("debezium.mysql:*"), null).stream().sorted().toList()) {
            Map<String, Object> attributes = new TreeMap<>();
            try {
                for (Attribute attribute : server.getAttributes(name, ATTRIBUTES).asList()) {
                    attributes.put(attribute.getName(), attribute.getValue());
                }
            } catch (InstanceNotFoundException unregisteredMeanwhile) {
                continue;
            }
            beans.add(new Bean(name.toString(), attributes));
        }
        return new Metrics(beans);
    }

    boolean says(String attribute) {
        return beans.stream().anyMatch(bean -> Boolean.TRUE.equals(bean.attributes().get(attribute)));
    }
}
