#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "raddle/base/checkpoint.hpp"
#include "raddle/cluster/cluster.hpp"
#include "raddle/cluster/tags.hpp"
#include "raddle/constraint/constraint.hpp"
#include "raddle/placement/explanation.hpp"
#include "raddle/placement/freedom.hpp"
#include "raddle/placement/holdings.hpp"
#include "raddle/placement/quota.hpp"
#include "raddle/placement/replica_index.hpp"
#include "raddle/placement/room.hpp"

namespace raddle {

/// What bears on a running group's choice of a value for `same`, beside the room that is free now.
struct Leaning {
  NodeId anchor = kNoNode;  ///< Of values that hold as many workers, this node's comes first,
  NodeSet passed_over;      ///< and those of these nodes come last.
  bool waits = false;  ///< A value that could hold all the workers if it were empty beats any that could not.
  std::span<const std::int64_t>
      tasks_on;  ///< By node, or empty. It stands for the data if there are no blocks.
};

struct PlanRequest {
  std::int32_t count = 0;  ///< All workers, the running ones included.
  Resources size;
  Constraint constraint;
  std::string tag = "worker";
  const ReplicaIndex* locality = nullptr;
  std::vector<NodeId> running;  ///< The first workers. `tags` and the cluster's `used` already count them.
  TagCounts tags;
  std::vector<RuledOut> ruled_out;
  std::vector<Quota> quotas;
  Leaning leaning;
};

struct Plan {
  std::vector<NodeId> node_of;  ///< By worker; kNoNode if it did not fit into free space.

  /// By block, unless there are no workers. Each worker, placed or not, has at most ceil(blocks / count) if
  /// they count alike, and otherwise whole pieces within their `ShareLimit`. One has none only where that
  /// gains locality or there are too few.
  std::vector<std::int32_t> worker_of;

  Reach reach;  ///< If the blocks count alike, these workers could serve no more on their nodes.
  Explanation explanation;

  std::int32_t stage = 0;  ///< The last of the constraint's stages that was tried.
  Freedom freedom;         ///< What could have been chosen instead.
};

/// Places workers for node locality, then rack locality, then spread. Each stage of a fallback is filled
/// before the next is used, and within it each preference. The result depends on the arguments alone.
Plan place(const Cluster& cluster, const PlanRequest& request,
           const Checkpoint& checkpoint = never_interrupted);

// These take what `place` was given, and what it returned.

/// No placement that the request allows has more node-local blocks, or bytes. It costs more than the plan
/// did.
std::int64_t node_local_bound(const Cluster& cluster, const PlanRequest& request, const Plan& plan,
                              Holdings::Unit unit, const Checkpoint& checkpoint = never_interrupted);

/// By node, the reason under which the plan's explanation counts it. None for a node with room left.
std::vector<std::optional<Reason>> reasons_by_node(const Cluster& cluster, const PlanRequest& request,
                                                   const Plan& plan);

}  // namespace raddle
