#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "raddle/allocator/demand/block_shares.hpp"
#include "raddle/allocator/demand/formation.hpp"
#include "raddle/allocator/demand/needs.hpp"
#include "raddle/allocator/demand/wait_list.hpp"
#include "raddle/allocator/session/session.hpp"
#include "raddle/allocator/workers/group.hpp"

namespace raddle::allocation {

/// Where one group's workers should go. The rules in this folder read the four references, and can change
/// only what follows them.
struct Demand {
  const Context& context;
  const Nodes& nodes;
  const Sessions& sessions;
  const Group& group;

  Needs needs;
  WaitList waiting;
  BlockShares shares;

  /// The group's members_version() at its last plan. None after a change of its data.
  std::optional<std::uint64_t> planned_members;
  Time planned_at;

  Formation formation = unarranged();
  Mooring mooring;

  /// The nodes' usable_version() that the formation follows from, if the group had containers then.
  std::optional<std::uint64_t> arranged_at;

  Obstacle obstacle = Obstacle::kNone;
  bool must_name_hosts = false;  ///< An open ask has drawn a wrong node, as a shared partition can.
  bool has_warned_of_locality = false;
  bool has_warned_of_preferences = false;
  NodeSet suspects;  ///< The nodes of its failures, as its asks were last shaped.
  std::map<WorkerIndex, Reach>
      reached;  ///< Of a job's workers, at their launch. Nodes may be forgotten later.

  /// By node, its blocks, which leave once their worker has succeeded. They hold for one layout of the
  /// cluster.
  std::map<NodeId, std::deque<BlockId>> unfinished_on;
  std::uint64_t unfinished_layout = 0;

  /// Whether a gang could be whole, for one usable_version() of the nodes.
  struct Fit {
    std::optional<std::uint64_t> version;
    std::optional<std::string> why_never;
    std::vector<NodeId> excluded;  ///< For failures, if it fits only with some of them.
  };
  mutable Fit fit;

  void set_near(Near near) {
    if (!needs.set_near(std::move(near))) return;
    shares.assign({});
    unfinished_on.clear();
    planned_members.reset();
  }

  [[nodiscard]] const Cluster& cluster() const { return nodes.cluster(); }
  [[nodiscard]] const Policy& policy() const { return group.policy(); }
  [[nodiscard]] bool needs_plan() const { return planned_members != group.members_version(); }
  [[nodiscard]] bool is_server_side() const { return needs.judging().server_side; }
  [[nodiscard]] const Worker& worker(WorkerIndex index) const { return group.workers().at(index); }

  [[nodiscard]] bool has_data_on(NodeId node, WorkerIndex index) const {
    return needs.has_data_on(node, shares.of(index));
  }

  /// Whether the group counts its workers by an attribute, and one of them is on a host whose attributes are
  /// not known yet, as after a take-over. An attribute spans the sites, so no worker may start in any of
  /// them.
  [[nodiscard]] bool has_unknown_counts() const {
    const auto is_attribute = [](const SharedDomains& each) { return each->scope().is_attribute(); };
    return nodes.has_assumed(group.spec()) &&
           (std::ranges::any_of(needs.own_scopes(), is_attribute) ||
            std::ranges::any_of(needs.spread_scopes(), &Scope::is_attribute));
  }

  /// The formation until arrange() has seen the present members. If the group needs one, it admits no node.
  [[nodiscard]] Formation unarranged() const {
    return needs.is_arranged() ? Formation(std::vector<Formation::Opening>()) : Formation();
  }

  /// After a take-over, it takes a listing to tell which workers a spread can spare.
  [[nodiscard]] bool cannot_thin_yet() const {
    return group.target() > 0 && !needs.spread_scopes().empty() && nodes.has_assumed(group.spec());
  }

  /// Whether the cohort's workers stay away from the node because of failures there.
  [[nodiscard]] bool avoids(const Cohort& cohort, NodeId node) const {
    return cohort.avoids_suspects ? suspects.contains(node)
                                  : std::ranges::binary_search(cohort.avoided, node);
  }

  /// Counts the containers that are requested and not yet granted, in all or at one destination.
  [[nodiscard]] std::int32_t owed(const Destination* at = nullptr) const {
    std::int32_t total = 0;
    for (const Session& session : sessions) {
      if (const AskBook* book = session.asks_of(group.id())) total += book->owed(at);
    }
    return total;
  }
};

}  // namespace raddle::allocation
