package raddle;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ipc.Server;
import org.apache.hadoop.service.CompositeService;
import org.apache.hadoop.service.Service;
import org.apache.hadoop.yarn.api.records.DecommissionType;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceOption;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.ConfigurationException;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshNodesRequest;
import org.apache.hadoop.yarn.server.nodemanager.DefaultContainerExecutor;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.loghandler.NonAggregatingLogHandler;
import org.apache.hadoop.yarn.server.nodemanager.executor.ContainerStartContext;
import org.apache.hadoop.yarn.server.nodemanager.webapp.WebServer;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNode;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNodeResourceUpdateEvent;
import org.apache.hadoop.yarn.webapp.WebApp;

/** The NodeManagers, and the ways in which they fail. */
public final class Nodes {
  /** The hosts on which no container starts. */
  static final Set<String> BROKEN = ConcurrentHashMap.newKeySet();

  /** Hadoop's executor, but for a broken host. */
  public static final class Executor extends DefaultContainerExecutor {
    @Override
    public int launchContainer(ContainerStartContext launch) throws IOException, ConfigurationException {
      if (BROKEN.contains(getConf().get("yarn.nodemanager.hostname"))) {
        throw new IOException("this node is broken");
      }
      return super.launchContainer(launch);
    }
  }

  private final Configuration conf;
  private final Managers managers;
  private final Map<String, NodeSpec> specs = new HashMap<>();
  private final Map<String, NodeManager> running = new HashMap<>();
  private final Map<String, Integer> drainSeconds = new TreeMap<>();
  private int launches;

  Nodes(Configuration conf, Managers managers) {
    this.conf = conf;
    this.managers = managers;
  }

  void start(List<NodeSpec> all) throws Exception {
    for (NodeSpec spec : all) {
      specs.put(spec.host(), spec);
      if (!spec.phantom()) {
        launch(spec);
      }
    }
    Phantom.start(conf, managers, all.stream().filter(NodeSpec::phantom).toList());
    awaitRegistered();
  }

  /** Waits until the scheduler has every node that should be running, with its labels and containers. */
  void awaitRegistered() throws Exception {
    for (NodeSpec spec : specs.values()) {
      String host = spec.host();
      if (spec.phantom()) {
        awaitScheduled(Phantom.idOf(spec));
      } else if (running.containsKey(host) && !drainSeconds.containsKey(host)) {
        var updater = running.get(host).getNodeStatusUpdater();
        Support.await(host + " to know the manager",
            () -> updater.getRMIdentifier() == ResourceManager.getClusterTimeStamp());
        awaitScheduled(idOf(host));
      }
    }
    managers.settle();
  }

  /** A negative time means no limit. */
  void drain(String host, int seconds) throws Exception {
    awaitFreshHeartbeat(host); // On one from before its containers started, the node would go at once.
    drainSeconds.put(host, seconds);
    refreshExclusions();
    Support.await(host + " to drain", () -> managers.nodeStates().get(host) != NodeState.RUNNING);
    managers.settle();
  }

  /** Takes a host off the list of those that are to go. */
  void readmit(String host) throws Exception {
    drainSeconds.remove(host);
    refreshExclusions();
    Support.await(host + " to stop draining", () -> managers.nodeStates().get(host) != NodeState.DECOMMISSIONING);
  }

  void recommission(String host) throws Exception {
    readmit(host);
    // Until the manager has caught up, it may still shut the node down, or shrink it to what is in use.
    boolean survived = awaitFreshHeartbeat(host);
    managers.settle();
    if (survived) {
      managers.post(new RMNodeResourceUpdateEvent(
          idOf(host), ResourceOption.newInstance(Resource.newInstance(specs.get(host).size()), -1)));
    } else {
      halt(host);
      launch(specs.get(host));
    }
    awaitScheduled(idOf(host));
    managers.settle();
  }

  void kill(String host) throws Exception {
    if (running.containsKey(host)) {
      managers.active(); // Fails before any harm is done, if no manager can find the node lost.
      halt(host);
      managers.lose(host);
    }
  }

  private NodeId idOf(String host) {
    return running.get(host).getNMContext().getNodeId();
  }

  private void awaitScheduled(NodeId id) throws Exception {
    Support.await(id + " to register", () -> managers.active().getResourceScheduler().getNodeReport(id) != null);
  }

  /** Waits for the manager to accept a heartbeat that is begun after this call. False if the node is gone. */
  private boolean awaitFreshHeartbeat(String host) throws Exception {
    var live = managers.active().getRMContext().getRMNodes();
    RMNode node = running.containsKey(host) ? live.get(idOf(host)) : null;
    if (node == null) {
      return false;
    }
    int last = node.getLastNodeHeartBeatResponse().getResponseId();
    Support.await(host + "'s heartbeat", () -> {
      running.get(host).getNodeStatusUpdater().sendOutofBandHeartBeat();
      return !live.containsKey(node.getNodeID()) || node.getLastNodeHeartBeatResponse().getResponseId() >= last + 2;
    });
    return live.containsKey(node.getNodeID());
  }

  private void launch(NodeSpec spec) throws Exception {
    NodeManager manager = new NodeManager();
    manager.init(configure(spec));
    // Hadoop reads the amounts of further resources once for the whole JVM.
    Resource.copy(spec.size(), (Resource) Support.get(manager.getNodeStatusUpdater(), "totalResource"));
    // Hadoop derives this from the wait for a starting container's pid, and would sit it out on every stop.
    Support.set(manager.getNMContext().getContainerManager(), "waitForContainersOnShutdownMillis", 1500L);
    manager.start();
    for (Service service : manager.getServices()) {
      if (service instanceof WebServer) {
        Support.pinPages((WebApp) Support.get(service, "webApp"));
      }
    }
    running.put(spec.host(), manager);
  }

  private Configuration configure(NodeSpec spec) {
    Configuration own = new YarnConfiguration(conf);
    String folder = conf.get("hadoop.tmp.dir") + "/node" + ++launches;
    own.set("yarn.nodemanager.hostname", spec.host());
    for (String server : List.of("address", "localizer.address", "webapp.address")) {
      own.set("yarn.nodemanager." + server, spec.host() + ":0");
    }
    own.set(YarnConfiguration.NM_LOCAL_DIRS, folder + "/local");
    own.set(YarnConfiguration.NM_LOG_DIRS, folder + "/logs");
    own.set(YarnConfiguration.NM_CONTAINER_EXECUTOR, Executor.class.getName());
    own.setLong(YarnConfiguration.NM_PMEM_MB, spec.size().getMemorySize());
    own.setInt(YarnConfiguration.NM_VCORES, spec.size().getVirtualCores());
    // Find a new manager quickly. Only here, so that clients keep Hadoop's defaults.
    own.setInt("ipc.client.connect.max.retries", 0);
    own.setInt(YarnConfiguration.RESOURCEMANAGER_CONNECT_RETRY_INTERVAL_MS, 200);
    return own;
  }

  /** Ends a NodeManager as a power cut would: the manager hears nothing of it or its containers. */
  private void halt(String host) throws Exception {
    NodeManager manager = running.remove(host);
    if (manager == null) {
      return;
    }
    manager.getNMContext().setDecommissioned(true); // Otherwise it would unregister.
    var updater = manager.getNodeStatusUpdater();
    updater.stop();
    Thread heartbeats = (Thread) Support.get(updater, "statusUpdater");
    Support.await(host + "'s last heartbeat", () -> {
      updater.sendOutofBandHeartBeat();
      return !heartbeats.isAlive();
    });
    // A master that stops a container asks the node itself how it ended.
    ((Server) Support.get(manager.getNMContext().getContainerManager(), "server")).stop();
    String mark = "LOCAL_DIRS=" + manager.getConfig().get(YarnConfiguration.NM_LOCAL_DIRS);
    Support.await(host + "'s processes to end", () -> !killProcessesWith(mark));
    for (Service service : ((CompositeService) manager.getNMContext().getContainerManager()).getServices()) {
      if (service instanceof NonAggregatingLogHandler) { // It would wait 10 s for deletions due in hours.
        ((ExecutorService) Support.get(service, "sched")).shutdownNow();
      }
    }
    manager.stop();
  }

  /**
   * Kills the processes with `mark` in their environment, and their descendants. Returns whether there
   * were any. Our parent is the keeper, which inherits those that have left their container.
   */
  private static boolean killProcessesWith(String mark) {
    List<ProcessHandle> found = ProcessHandle.current().parent().orElseThrow().descendants()
        .filter(process -> environmentOf(process).contains(mark))
        .flatMap(process -> Stream.concat(Stream.of(process), process.descendants()))
        .toList();
    found.forEach(ProcessHandle::destroyForcibly);
    return !found.isEmpty();
  }

  private static String environmentOf(ProcessHandle process) {
    try {
      return new String(Files.readAllBytes(Path.of("/proc/" + process.pid() + "/environ")));
    } catch (IOException ended) {
      return "";
    }
  }

  private void refreshExclusions() throws Exception {
    StringBuilder xml = new StringBuilder("<hosts>");
    drainSeconds.forEach((host, seconds) ->
        xml.append("<host><name>%s</name><timeout>%d</timeout></host>".formatted(host, seconds)));
    Files.writeString(Path.of(conf.get(YarnConfiguration.RM_NODES_EXCLUDE_FILE_PATH)), xml + "</hosts>");
    managers.active().getRMContext().getRMAdminService()
        .refreshNodes(RefreshNodesRequest.newInstance(DecommissionType.GRACEFUL));
  }
}
