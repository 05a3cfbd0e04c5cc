import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** Formats a file system, and serves it with a NameNode and a DataNode in one JVM. */
public class OneNodeHdfs {
    public static void main(String[] args) {
        try {
            DefaultMetricsSystem.setMiniClusterMode(true); // Both daemons register the same sources.
            NameNode.format(new HdfsConfiguration());
            NameNode nameNode = NameNode.createNameNode(args, new HdfsConfiguration());
            DataNode.createDataNode(args, new HdfsConfiguration());
            while (nameNode.getNamesystem().getCapacityRemaining() == 0 || nameNode.isInSafeMode()) {
                Thread.sleep(20);
            }
            System.out.println("HDFS is ready");
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1); // Threads that have started would keep the JVM alive.
        }
    }
}
