#pragma once

// Turns `same` into a region of the cluster, and `spread` into a cap, so that the rest of the planner need
// know of neither.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "raddle/constraint/stages.hpp"
#include "raddle/placement/progress.hpp"

namespace raddle {

/// A spread for a settled number of workers. Once all are placed, each domain that has an allowed node has
/// `workers` or one more, unless it had more before.
struct Level {
  SharedDomains domains;
  std::int32_t workers = 0;
  std::int64_t above = 0;   ///< The workers beyond that number, summed over the domains.
  bool is_reached = false;  ///< No domain lacked any of `workers` when it was settled.

  [[nodiscard]] Cap cap_for(const TagColumn& group) const;
};

/// One choice of how the remaining workers meet a stage's `same` and `spread`.
struct Arrangement {
  Constraint stage;
  Constraint constraint;          ///< What each worker must pass. It differs from `stage` only under `or`.
  std::optional<NodeSet> region;  ///< The nodes that `same` leaves.
  std::vector<Level> levels;

  /// The scopes whose levels are its own. The group is even in them only once exactly `workers` are placed.
  std::vector<Scope> spread;

  std::int32_t workers = 0;  ///< At most this many more fit.

  /// Where caps or levels bear on each other, a node for each of `workers` that shows that they do fit.
  std::vector<NodeId> proof;

  // What choices are ranked by, in this order, with `workers` second.
  bool could_hold_all = false;       ///< If other applications left. It is set only for a group that waits.
  std::int32_t standing = 0;         ///< 1 if it has the leaning's anchor, and -1 if it was passed over.
  std::vector<std::int64_t> wished;  ///< How many workers could meet each earlier stage, and each preference.
  std::int64_t data = 0;             ///< An estimate of what they could read on their nodes.
  std::int64_t free = 0;             ///< Room for workers. Less is a tighter fit.

  /// Narrows a freedom of `constraint` to the region and the levels.
  [[nodiscard]] Freedom narrow(Freedom freedom, const TagColumn& group) const;
};

/// The best `most` ways to meet the stage beside the plan's workers, best first, each within the region and
/// the levels of `outer`. `wishes` are narrower constraints, of which the first matters most. There may be
/// none.
std::vector<Arrangement> arrangements_for(Progress& progress, const Constraint& stage,
                                          const Arrangement& outer, std::span<const Constraint> wishes,
                                          std::size_t most, Effort& effort);

/// The wishes that bear on the choice at one stage: each earlier stage, and then its own preferences.
std::vector<Constraint> wishes_at(std::span<const Stage> stages, std::size_t index);

/// By stage, how a running group meets its constraint: as `place` would, but with levels for only the
/// workers of `for_now`, which is the request with a lower count or more quotas. None for a stage that it
/// cannot meet.
std::vector<std::optional<Arrangement>> arrange_stages(const Cluster& cluster, const PlanRequest& request,
                                                       const PlanRequest& for_now);

}  // namespace raddle
