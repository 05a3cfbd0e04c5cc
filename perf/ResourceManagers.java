import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.ClusterMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;

/** For each line of input, replaces a stock ResourceManager by one with the files now on the class path. */
public class ResourceManagers {
    public static void main(String[] arguments) {
        try {
            serve();
        } catch (Throwable failure) {
            failure.printStackTrace();
        }
        Runtime.getRuntime().halt(1);
    }

    static void serve() throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        ResourceManager rm = null;
        while (input.readLine() != null) {
            if (rm != null) {
                rm.stop();
            }
            // The schedulers keep counts in these, which are static.
            QueueMetrics.clearQueueMetrics();
            ClusterMetrics.destroy();
            DefaultMetricsSystem.shutdown();
            DefaultMetricsSystem.setMiniClusterMode(true);
            rm = new ResourceManager() {
                @Override
                protected void startWepApp() {}
            };
            rm.init(new YarnConfiguration());
            rm.start();
            System.out.println("ready");
        }
    }
}
