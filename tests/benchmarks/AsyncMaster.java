import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeReport;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.UpdatedContainer;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.async.AMRMClientAsync;
import org.apache.hadoop.yarn.client.api.async.NMClientAsync;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * Usage: AsyncMaster SCRIPT. Each line of input is a number of containers to run the script in. It writes a line
 * once it has registered, and whenever all its containers have ended.
 */
public final class AsyncMaster extends AMRMClientAsync.AbstractCallbackHandler {
  private static final int HEARTBEAT_MS = 100;
  private static final ContainerRequest REQUEST =
      new ContainerRequest(Resource.newInstance(1024, 1), null, null, Priority.newInstance(1));

  private final AMRMClientAsync<ContainerRequest> scheduler = AMRMClientAsync.createAMRMClientAsync(HEARTBEAT_MS, this);
  private final NMClientAsync nodes = NMClientAsync.createNMClientAsync(new Starts());
  private final AtomicInteger wanted = new AtomicInteger();
  private final AtomicInteger unfinished = new AtomicInteger();
  private final List<String> command;

  private AsyncMaster(String script) {
    command = List.of("bash", script, "1><LOG_DIR>/stdout", "2><LOG_DIR>/stderr");
  }

  public static void main(String[] args) throws Exception {
    YarnConfiguration conf = new YarnConfiguration();
    MinimalMaster.submit(conf);
    new AsyncMaster(args[0]).serve(conf);
    System.exit(0);
  }

  private void serve(YarnConfiguration conf) throws Exception {
    nodes.init(conf);
    nodes.start();
    scheduler.init(conf);
    scheduler.start();
    scheduler.registerApplicationMaster("", -1, "");
    System.out.println();
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      int count = Integer.parseInt(line);
      unfinished.set(count);
      wanted.set(count);
      for (int i = 0; i < count; i++) {
        scheduler.addContainerRequest(
            new ContainerRequest(REQUEST.getCapability(), null, null, REQUEST.getPriority()));
      }
    }
    scheduler.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
  }

  @Override
  public void onContainersAllocated(List<Container> containers) {
    for (Container container : containers) {
      if (wanted.getAndDecrement() > 0) {
        scheduler.removeContainerRequest(REQUEST);
        nodes.startContainerAsync(container, MinimalMaster.running(command));
      } else {
        scheduler.releaseAssignedContainer(container.getId());
      }
    }
  }

  @Override
  public void onContainersCompleted(List<ContainerStatus> statuses) {
    for (ContainerStatus status : statuses) {
      if (status.getExitStatus() == 0 && unfinished.decrementAndGet() == 0) {
        System.out.println();
      }
    }
  }

  @Override
  public void onError(Throwable error) {
    error.printStackTrace();
    System.exit(1);
  }

  @Override
  public void onShutdownRequest() {
    System.exit(1);
  }

  @Override
  public float getProgress() {
    return 0;
  }

  @Override
  public void onContainersUpdated(List<UpdatedContainer> containers) {}

  @Override
  public void onNodesUpdated(List<NodeReport> reports) {}

  private final class Starts extends NMClientAsync.AbstractCallbackHandler {
    @Override
    public void onStartContainerError(ContainerId id, Throwable error) {
      onError(error);
    }

    @Override
    public void onContainerStarted(ContainerId id, Map<String, ByteBuffer> services) {}

    @Override
    public void onContainerStatusReceived(ContainerId id, ContainerStatus status) {}

    @Override
    public void onContainerStopped(ContainerId id) {}

    @Override
    public void onContainerResourceIncreased(ContainerId id, Resource resource) {}

    @Override
    public void onContainerResourceUpdated(ContainerId id, Resource resource) {}

    @Override
    public void onGetContainerStatusError(ContainerId id, Throwable error) {}

    @Override
    public void onIncreaseContainerResourceError(ContainerId id, Throwable error) {}

    @Override
    public void onUpdateContainerResourceError(ContainerId id, Throwable error) {}

    @Override
    public void onStopContainerError(ContainerId id, Throwable error) {}
  }
}
