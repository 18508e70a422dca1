import java.util.List;
import java.util.concurrent.Executors;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** Usage: MinimalMaster COUNT SCRIPT. Runs the script in that many containers, until its input ends. */
public final class MinimalMaster {
  public static void main(String[] args) throws Exception {
    int count = Integer.parseInt(args[0]);
    YarnConfiguration conf = new YarnConfiguration();
    submit(conf);

    AMRMClient<ContainerRequest> scheduler = AMRMClient.createAMRMClient();
    scheduler.init(conf);
    scheduler.start();
    scheduler.registerApplicationMaster("", -1, "");
    NMClient nodes = NMClient.createNMClient();
    nodes.init(conf);
    nodes.start();

    for (int i = 0; i < count; i++) {
      scheduler.addContainerRequest(
          new ContainerRequest(Resource.newInstance(1024, 1), null, null, Priority.newInstance(1)));
    }
    var launchers = Executors.newCachedThreadPool();
    for (int granted = 0; granted < count; Thread.sleep(100)) {
      for (Container container : scheduler.allocate(0).getAllocatedContainers()) {
        granted++;
        launchers.submit(() -> nodes.startContainer(container, running(List.of("bash", args[1]))));
      }
    }

    System.in.readAllBytes();
    scheduler.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
    System.exit(0);
  }

  /** Submits an application that has this process as its master. */
  static void submit(YarnConfiguration conf) throws Exception {
    conf.setLong(YarnConfiguration.YARN_CLIENT_APPLICATION_CLIENT_PROTOCOL_POLL_INTERVAL_MS, 10);

    YarnClient yarn = YarnClient.createYarnClient();
    yarn.init(conf);
    yarn.start();
    ApplicationSubmissionContext submission = yarn.createApplication().getApplicationSubmissionContext();
    submission.setUnmanagedAM(true);
    submission.setAMContainerSpec(running(List.of()));
    ApplicationId id = yarn.submitApplication(submission);
    var token = yarn.getAMRMToken(id);
    for (; token == null; token = yarn.getAMRMToken(id)) {
      Thread.sleep(10);
    }
    UserGroupInformation.getCurrentUser().addToken(token);
  }

  static ContainerLaunchContext running(List<String> command) {
    return ContainerLaunchContext.newInstance(null, null, command, null, null, null);
  }
}
