import java.security.PrivilegedExceptionAction;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewReservationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.util.Records;

/** Calls the ResourceManager with a good, a forged and no AMRM token, and prints each outcome. */
public class TokenClient {
    static final YarnConfiguration CONF = new YarnConfiguration();

    static void attempt(String name, Token<?> token, PrivilegedExceptionAction<?> action) {
        var user = UserGroupInformation.createRemoteUser(name);
        if (token != null) {
            token.setService(ClientRMProxy.getAMRMTokenService(CONF));
            user.addToken(token);
        }
        try {
            user.doAs(action);
            System.out.println(name + ": ok");
        } catch (Exception e) {
            var thrown = e instanceof RuntimeException ? e.getCause() : e;
            System.out.println(name + ": " + thrown.toString().lines().findFirst().get());
        }
    }

    static Object register() throws Exception {
        return ClientRMProxy.createRMProxy(CONF, ApplicationMasterProtocol.class)
            .registerApplicationMaster(RegisterApplicationMasterRequest.newInstance("", -1, ""));
    }

    public static void main(String[] args) throws Exception {
        var client = YarnClient.createYarnClient();
        client.init(CONF);
        client.start();
        var context = client.createApplication().getApplicationSubmissionContext();
        context.setUnmanagedAM(true);
        context.setAMContainerSpec(Records.newRecord(ContainerLaunchContext.class));
        var id = client.submitApplication(context);
        Token<?> token;
        while ((token = client.getAMRMToken(id)) == null) {
            Thread.sleep(50);
        }

        var forged = new Token<>(token.getIdentifier(), new byte[20], token.getKind(), token.getService());
        attempt("forged", forged, TokenClient::register);
        attempt("none", null, TokenClient::register);
        attempt("good", token, TokenClient::register);
        // Any token makes the client ask for SASL, even on a port that takes none.
        attempt("unknown", token, () -> ClientRMProxy.createRMProxy(CONF, ApplicationClientProtocol.class)
            .getNewReservation(GetNewReservationRequest.newInstance()));
    }
}
