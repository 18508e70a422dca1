package raddle;

import java.lang.reflect.Method;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.NodeAttribute;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeLabel;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.conf.HAUtil;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.event.Event;
import org.apache.hadoop.yarn.server.resourcemanager.ClusterMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.RMContext;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.RMApp;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttempt;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttemptEvent;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttemptEventType;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNodeEvent;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNodeEventType;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.ContainerExpiredSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.security.AMRMTokenSecretManager;
import org.apache.hadoop.yarn.webapp.WebApp;

/** The ResourceManager, or an active and a standby one. */
final class Managers {
  static final StateChangeRequestInfo BY_USER = new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER);

  private static final ContainerId NO_CONTAINER =
      ContainerId.newContainerId(ApplicationAttemptId.newInstance(ApplicationId.newInstance(0, 0), 0), 0);

  boolean exclusiveLabels = true;

  private final Configuration conf;
  private final List<NodeSpec> specs;
  private final boolean ha;
  private final ResourceManager[] managers = new ResourceManager[2];
  private volatile ResourceManager serving;
  private int activeIndex;

  Managers(Configuration conf, List<NodeSpec> specs) {
    this.conf = conf;
    this.specs = specs;
    ha = HAUtil.isHAEnabled(conf);
  }

  void start() throws Exception {
    if (ha) {
      launch(1);
    }
    activate(0);
  }

  ResourceManager active() {
    ResourceManager manager = serving;
    if (manager == null) {
      throw new IllegalStateException("the manager is down");
    }
    return manager;
  }

  int activeIndex() {
    return activeIndex;
  }

  void kill() {
    serving = null;
    if (managers[activeIndex] != null) {
      managers[activeIndex].stop();
      managers[activeIndex] = null;
      // The counters are static, and would carry over into the next manager.
      ClusterMetrics.destroy();
      QueueMetrics.clearQueueMetrics();
    }
  }

  void restart() throws Exception {
    kill();
    activate(activeIndex);
  }

  void failOver() throws Exception {
    serving = null;
    if (managers[activeIndex] != null) {
      managers[activeIndex].getRMContext().getRMAdminService().transitionToStandby(BY_USER);
    }
    activate(1 - activeIndex);
  }

  /** Waits until the scheduler has so many nodes. */
  void awaitNodes(int count) throws Exception {
    Support.await("the nodes to register", () -> active().getResourceScheduler().getNumClusterNodes() == count);
    settle();
  }

  /** Does what the manager does when a host's NodeManager has been silent for too long. */
  void lose(String host) throws Exception {
    RMContext context = active().getRMContext();
    for (NodeId id : List.copyOf(context.getRMNodes().keySet())) {
      if (id.getHost().equals(host)) {
        post(new RMNodeEvent(id, RMNodeEventType.EXPIRE));
        Support.await(host + " to be lost", () -> context.getScheduler().getNodeReport(id) == null);
      }
    }
    settle();
  }

  /** The state of each host's latest NodeManager. */
  Map<String, NodeState> nodeStates() {
    RMContext context = active().getRMContext();
    Map<String, NodeState> states = new TreeMap<>();
    // In the order in which a node moves, so that one on its way is not missed.
    for (var nodes : List.of(context.getRMNodes(), context.getInactiveRMNodes())) {
      // A host that has gone more than once has an inactive entry for each time.
      nodes.values().stream()
          .sorted(Comparator.comparingLong(node -> -node.getLastHealthReportTime()))
          .forEach(node -> states.putIfAbsent(node.getHostName(), node.getState()));
    }
    return states;
  }

  @SuppressWarnings("unchecked")
  void post(Event<?> event) {
    active().getRMContext().getDispatcher().getEventHandler().handle(event);
  }

  /**
   * Waits until the manager and its scheduler have handled the events posted so far, and those that these
   * post in turn. A marker that changes nothing follows each through both queues.
   */
  void settle() throws Exception {
    for (int round = 0; round < 2; round++) {
      AtomicBoolean handled = new AtomicBoolean();
      post(new ContainerExpiredSchedulerEvent(NO_CONTAINER) {
        @Override
        public ContainerId getContainerId() {
          handled.set(true);
          return super.getContainerId();
        }
      });
      Support.await("the manager's events", handled::get);
    }
  }

  /** Does what the manager does when a master has been silent for too long. */
  void expire(String id) throws Exception {
    RMApp app = active().getRMContext().getRMApps().get(ApplicationId.fromString(id));
    if (app == null || app.getCurrentAppAttempt() == null) {
      throw new IllegalStateException(id + " has no master");
    }
    RMAppAttempt attempt = app.getCurrentAppAttempt();
    post(new RMAppAttemptEvent(attempt.getAppAttemptId(), RMAppAttemptEventType.EXPIRE));
    Support.await(id + " to expire", () -> app.isAppInCompletedStates() || app.getCurrentAppAttempt() != attempt);
    settle();
  }

  /** Does what the manager does once a day. */
  void rollMastersKey() throws Exception {
    Method roll = AMRMTokenSecretManager.class.getDeclaredMethod("rollMasterKey");
    roll.setAccessible(true);
    roll.invoke(active().getRMContext().getAMRMTokenSecretManager());
  }

  private void launch(int index) throws Exception {
    Configuration own = new YarnConfiguration(conf);
    if (ha) {
      own.set(YarnConfiguration.RM_HA_ID, "rm" + (index + 1));
    }
    ResourceManager manager = new ResourceManager();
    manager.init(own);
    manager.start();
    Support.pinPages((WebApp) Support.get(manager, "webApp"));
    managers[index] = manager;
  }

  private void activate(int index) throws Exception {
    if (managers[index] == null) {
      launch(index);
    }
    RMContext context = managers[index].getRMContext();
    if (ha) {
      context.getRMAdminService().transitionToActive(BY_USER);
    }
    describeNodes(context);
    Warnings.holdKills(context.getScheduler());
    activeIndex = index;
    serving = managers[index];
  }

  private void describeNodes(RMContext context) throws Exception {
    Map<String, Set<NodeAttribute>> attributes = new HashMap<>();
    for (NodeSpec spec : specs) {
      if (!spec.attributes().isEmpty()) {
        attributes.put(spec.host(), spec.attributes());
      }
      if (!spec.label().isEmpty()) {
        context.getNodeLabelManager().addToCluserNodeLabels(
            List.of(NodeLabel.newInstance(spec.label(), exclusiveLabels)));
        context.getNodeLabelManager().replaceLabelsOnNode(
            Map.of(NodeId.newInstance(spec.host(), 0), Set.of(spec.label())));
      }
    }
    if (!attributes.isEmpty()) {
      context.getNodeAttributesManager().addNodeAttributes(attributes);
    }
  }
}
