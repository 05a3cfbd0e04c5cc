import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeoutException;
import java.util.function.Function;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerUpdateType;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.UpdateContainerRequest;
import org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.util.Records;

/** An unmanaged ApplicationMaster that grows and shrinks a container, and prints what it sees. */
public class ResizingMaster {
    static final YarnConfiguration CONF = new YarnConfiguration();
    static final AMRMClient<AMRMClient.ContainerRequest> RM = AMRMClient.createAMRMClient();
    static final NMClient NM = NMClient.createNMClient();
    static Container container;

    interface Condition {
        boolean holds() throws Exception;
    }

    static void await(Condition condition) throws Exception {
        long deadline = System.nanoTime() + 60_000_000_000L;
        while (!condition.holds()) {
            if (System.nanoTime() > deadline) {
                throw new TimeoutException();
            }
            Thread.sleep(20);
        }
    }

    static <T> T next(Function<AllocateResponse, List<T>> field) throws Exception {
        var items = new ArrayList<T>();
        await(() -> items.addAll(field.apply(RM.allocate(0))));
        return items.get(0);
    }

    static void register() throws Exception {
        var client = YarnClient.createYarnClient();
        client.init(CONF);
        client.start();
        var context = client.createApplication().getApplicationSubmissionContext();
        context.setUnmanagedAM(true);
        context.setAMContainerSpec(Records.newRecord(ContainerLaunchContext.class));
        var app = client.submitApplication(context);
        await(() -> client.getApplicationAttempts(app).stream()
                .anyMatch(attempt -> attempt.getYarnApplicationAttemptState() == YarnApplicationAttemptState.LAUNCHED));
        var token = client.getAMRMToken(app);
        token.setService(ClientRMProxy.getAMRMTokenService(CONF));
        UserGroupInformation.getCurrentUser().addToken(token);
        RM.init(CONF);
        RM.start();
        NM.init(CONF);
        NM.start();
        RM.registerApplicationMaster("127.0.0.1", -1, "");
    }

    static void startContainer() throws Exception {
        var ask = new AMRMClient.ContainerRequest(Resource.newInstance(1024, 1), null, null, Priority.newInstance(1));
        RM.addContainerRequest(ask);
        container = next(AllocateResponse::getAllocatedContainers);
        RM.removeContainerRequest(ask);
        var launch = ContainerLaunchContext.newInstance(null, null, List.of("sleep 300"), null, null, null);
        NM.startContainer(container, launch);
    }

    static void ask(Container known, ContainerUpdateType type, int memoryMb) {
        var size = Resource.newInstance(memoryMb, 1);
        RM.requestContainerUpdate(
                known, UpdateContainerRequest.newInstance(known.getVersion(), known.getId(), type, size, null));
    }

    static void showUpdate() throws Exception {
        var update = next(AllocateResponse::getUpdatedContainers);
        container = update.getContainer();
        System.out.printf("%s %d MB, version %d%n",
                update.getUpdateType(), container.getResource().getMemorySize(), container.getVersion());
    }

    static void showError() throws Exception {
        var error = next(AllocateResponse::getUpdateErrors);
        System.out.printf("%s for %d MB, version %d%n", error.getReason(),
                error.getUpdateContainerRequest().getCapability().getMemorySize(),
                error.getCurrentContainerVersion());
    }

    static void awaitNode() throws Exception {
        await(() -> NM.getContainerStatus(container.getId(), container.getNodeId())
                .getCapability().equals(container.getResource()));
    }

    public static void main(String[] args) throws Exception {
        register();
        startContainer();
        Container first = container;

        ask(container, ContainerUpdateType.INCREASE_RESOURCE, 3000);
        showUpdate();
        NM.updateContainerResource(container);
        awaitNode();

        ask(first, ContainerUpdateType.INCREASE_RESOURCE, 4096);
        showError();
        ask(container, ContainerUpdateType.INCREASE_RESOURCE, 1 << 20);
        showError();

        // This token never reaches the node.
        ask(container, ContainerUpdateType.INCREASE_RESOURCE, 4096);
        showUpdate();
        showUpdate();

        ask(container, ContainerUpdateType.DECREASE_RESOURCE, 2048);
        showUpdate();
        awaitNode();

        NM.stop();
        RM.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
    }
}
