#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "raddle/cluster/cluster.hpp"
#include "raddle/cluster/node_set.hpp"
#include "raddle/cluster/tags.hpp"
#include "raddle/constraint/evaluator.hpp"
#include "raddle/embedded/request_table.hpp"
#include "raddle/placement/quota.hpp"
#include "raddle/protocol/protocol.hpp"

namespace raddle {

struct ManagerSettings {
  SiteRules rules;        ///< Rounding, the largest container, labels, and the kinds that are scheduled.
  Resources queue_limit;  ///< The most that the applications may hold together. Absent kinds have no limit.
  std::int32_t max_containers = kUnlimited;
  bool constrained_asks = true;           ///< As with YARN's `scheduler` handler. False is its `disabled`.
  std::int32_t node_locality_delay = 40;  ///< Offers that a relaxed ask lets pass before it takes the rack.
};

/// Names one application's master. Applications are served in this order, first come first served.
using MasterId = std::int32_t;

/// The manager took none of a call, because of an ask in it.
class AskRefused : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// YARN's ResourceManager and Capacity Scheduler with one queue, as its applications see them, awkward habits
/// included.
///
/// It has no clock and does no I/O. Its owner plays the nodes: it calls offer() for their heartbeats, and
/// ends the processes of take_ended().
class EmbeddedManager {
 public:
  struct Container {
    MasterId master = 0;
    Grant grant;
    NodeId node = kNoNode;
    Resources charge;
    std::string tag;  ///< Only a constrained ask carries one.
    bool started = false;
  };

  EmbeddedManager(ManagerSettings settings, const std::vector<Node>& nodes);
  EmbeddedManager(const EmbeddedManager&) = delete;
  EmbeddedManager& operator=(const EmbeddedManager&) = delete;

  // From the applications.

  /// Registers a master. Its earlier asks and blacklist stay in force, and are not reported. Constraints name
  /// the application by `id`.
  Registration register_master(MasterId master = 0, const std::string& id = "");

  /// Whether the master is registered: false until register_master(), and again after restart().
  [[nodiscard]] bool is_registered(MasterId master = 0) const { return application(master).registered; }

  /// Answers a registered master's heartbeat. Grants come from offers since the last call, never from this
  /// one's asks.
  Reply allocate(const Call& call, MasterId master = 0);

  /// Whether allocate() would report anything.
  [[nodiscard]] bool has_news(MasterId master = 0) const;

  /// All the nodes that it knows, or those that have changed since the master's last listing.
  std::vector<Node> list_nodes(bool changed_only = false, MasterId master = 0);

  /// The settings' limits, for each partition.
  [[nodiscard]] std::vector<Quota> quotas() const;

  // From the nodes.

  /// A node's heartbeat: the scheduler grants what it can there. Returns how many, which are the last of
  /// containers_on().
  std::int32_t offer(NodeId node);

  /// The first node from `first` on, wrapping round, whose offer could change anything.
  [[nodiscard]] std::optional<NodeId> next_awake(NodeId first) const;

  /// Lets the nodes offer in turn until nothing more can be granted.
  void settle();

  /// The node makes no more offers until it is recommissioned. It is listed as before until remove().
  void fall_silent(NodeId node) { hosts_[node].silent = true; }

  /// Marks a container as started. False if it has ended, or did not outlive a restart.
  bool start(const ContainerId& container);

  /// Ends a container, unless it has ended already.
  void complete(const ContainerId& container, std::int32_t status, const std::string& diagnostics);

  /// The started containers that have ended since the last call, however that came about.
  std::vector<ContainerId> take_ended();

  // From the administrator, the queue and other applications.

  /// Adds the node, or replaces the one with its host. Its `used` is what other applications hold.
  NodeId add_node(Node node);

  /// Begins a graceful decommission, which the owner ends with remove(). A node that is idle, and that no
  /// running application has used, goes at once.
  void drain(NodeId node, std::optional<Duration> timeout);

  /// Takes a node out of service in `state`, and ends its containers.
  void remove(NodeId node, NodeState state);

  /// Puts a draining or removed node back in service. Some versions of YARN do not announce that.
  void recommission(NodeId node, bool announced = true);

  /// A removed node's id goes to a new host that is otherwise the same, and is yet to be recommissioned.
  void rename(NodeId node, std::string host);

  /// Other applications take up to `wanted` more of what is free on the node. Returns what they got.
  Resources occupy(NodeId node, const Resources& wanted);
  void vacate(NodeId node, const Resources& held);

  void warn_of_preemption(const ContainerId& container);

  /// Forgets the masters, their asks, their blacklists and their unstarted containers. Each node, with its
  /// running containers, is unknown until it rejoins.
  void restart();
  void rejoin(NodeId node);

  /// Ends the application's containers and forgets all about it.
  void end_application(MasterId master = 0);

  [[nodiscard]] const Cluster& cluster() const { return cluster_; }
  [[nodiscard]] const std::map<ContainerId, Container>& containers() const { return containers_; }
  [[nodiscard]] const std::vector<ContainerId>& containers_on(NodeId node) const {
    return hosts_[node].containers;
  }
  [[nodiscard]] const Reply& unsent(MasterId master = 0) const { return application(master).unsent; }
  [[nodiscard]] const RequestTable& requests(MasterId master = 0) const {
    return application(master).requests;
  }
  [[nodiscard]] const std::set<std::string>& blacklist(MasterId master = 0) const {
    return application(master).blacklist;
  }

  /// How many containers all applications are still owed.
  [[nodiscard]] std::int64_t wanted() const;

 private:
  struct Host {
    std::vector<ContainerId> containers;
    bool known = true;  // False between a restart and its rejoining.
    bool silent = false;
    std::set<MasterId> used_by;
  };

  struct Application {
    bool registered = false;
    RequestTable requests;
    std::map<RequestKey, Evaluator> evaluators;
    std::set<std::string> blacklist;
    TagCounts tags;  // Those of the others are brought up to date before its constraints are tested.
    Reply unsent;
    std::set<NodeId> updated;  // Updates to one node coalesce.
    std::set<NodeId> changed;  // Since its last listing.
  };

  /// What a request makes of an offer.
  enum class Match : std::uint8_t { kNone, kDelayed, kOnHost, kOnRack, kOffRack };

  // The scheduler, in scheduler.cpp.
  void check(const Application& application, const Call& call) const;
  void take(Application& application, const Ask& ask);
  void take(Application& application, const ConstrainedAsk& ask);
  Match serve(NodeId node, MasterId master);
  [[nodiscard]] bool is_schedulable(NodeId node) const;
  [[nodiscard]] bool queue_admits(const Resources& charge) const;
  bool suits(NodeId node, Application& application, RequestKey key, const Request& request);
  Match match(NodeId node, Request& request) const;
  void grant(NodeId node, MasterId master, RequestKey key, Match match);
  void wake_all();

  [[nodiscard]] const Application& application(MasterId master) const;  // An empty one if there is none.
  void note_change(NodeId node, bool is_announced);
  void forget_evaluators();
  void charge(const Container& container, std::int32_t times);
  void use(NodeId node, const Resources& amounts, std::int32_t times);
  void count_free(NodeId node, std::int32_t times);
  void set_state(NodeId node, NodeState state, std::optional<Duration> timeout = std::nullopt,
                 bool is_announced = true);
  void erase(const ContainerId& container);
  [[nodiscard]] Resources headroom() const;

  ManagerSettings settings_;
  Cluster cluster_;
  std::vector<Host> hosts_;
  NodeSet awake_;
  NodeId last_offer_ = kNoNode;
  Resources free_;  // In the default partition, on running nodes.

  std::map<MasterId, Application> applications_;
  std::map<ContainerId, Container> containers_;
  Resources held_;
  std::int64_t containers_granted_ = 0;
  std::vector<ContainerId> ended_;
};

}  // namespace raddle
