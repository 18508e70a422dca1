#pragma once

// The rules of one group's demand, in the order in which a worker meets them. Each part has its own source
// file.

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "raddle/allocator/demand/openings.hpp"
#include "raddle/placement/spark_ratio.hpp"

namespace raddle::allocation {

// How a group keeps its `same` and `spread`.

/// Works out the group's formation afresh.
void arrange(Demand& demand, const Reservations& of_others);

/// How a plan for the group chooses between racks, zones or other values of a `same`.
Leaning leaning_of(const Demand& demand);

/// closed_by_group() for the containers that the group's members have, or hold for their next attempts.
std::vector<RuledOut> closed_by_members(const Demand& demand, std::int32_t stage,
                                        std::vector<std::string>* notes = nullptr);

/// The `surplus` members whose going leaves the group's spreads most even. `order` has all of them, those
/// that are least needed first.
std::vector<WorkerIndex> thin_evenly(const Demand& demand, std::span<const WorkerIndex> order,
                                     std::size_t surplus);

// From what a group should be near, and where it is already, to a host for each waiting worker.

/// Shares out the group's blocks, and gives a host to the waiting workers that fit: near their data, or else
/// so that the group is spread out.
void plan(Demand& demand, const Openings& openings);

/// Spark's strategy for `containers` more, given where the group's workers are or are planned to be.
RatioRequests spark_requests(const Demand& demand, std::int32_t containers);

/// The members that a service with too many gives up. Those least far along go first.
std::vector<WorkerIndex> least_needed(const Demand& demand);

// Which rung each waiting worker is on: its planned host, then nearby, then anywhere that is allowed.

/// Files every waiting worker in a cohort, and reserves the planned hosts. Returns the sites that should be
/// listed again: a host that did not come was not as free as it looked, and the next best may not be either.
std::set<SiteId> file_workers(Demand& demand, Openings& openings);

/// When the worker's wait for a fallback began. A gang, or a group with `same`, widens at once, so it has one
/// time for all.
Time waits_since(const Demand& demand, const Wait& wait);

/// Where a worker on the second rung would go.
const Nearby& nearby_of(const Demand& demand, WorkerIndex worker, const Cohort& cohort,
                        const Openings& openings);

// From waiting workers to the asks that would serve them.

/// What the filed workers want, by site. Throws InputError if the constraint cannot be put to the manager.
std::vector<Wanted> shape_asks(const Demand& demand, const Openings& openings);

// How workers that could go to several sites or partitions are divided between them.

/// One place to send asks.
struct Outlet {
  std::int64_t room = 0;  ///< The most that the constraint allows there.
  std::int64_t free = 0;  ///< What it could grant now, by its nodes and its headroom.
  std::int64_t owed = 0;  ///< What it has been asked for already.
  double weight = 1;
};

/// Divides `total` between the outlets, as far as their room goes.
///
/// Asks stay where they can be served. The rest goes by free space times weight. What no outlet can serve
/// now stays where it was, or goes by weight, so that every worker has an ask somewhere.
std::vector<std::int32_t> share_out(std::int32_t total, std::span<const Outlet> outlets);

// Which waiting worker a granted container goes to.

/// The worker that the offer suits best as the cluster now stands, with its blocks traded to suit the node.
/// None if no waiting worker may go there.
std::optional<WorkerIndex> match(Demand& demand, const Offer& offer);

// What keeps a group from every node, and what is done about it.

/// Why a group that has no eligible node cannot expect one, or kNone if waiting may help.
Obstacle find_obstacle(const Demand& demand);

/// Why a gang would not be whole even if it had the cluster to itself. None if it would, or if that is not
/// known.
std::optional<std::string> why_gang_never_fits(const Demand& demand);

/// Whether nodes that are known only by name, as after a take-over, may yet turn out to suit the group.
bool awaits_unseen_nodes(const Demand& demand);

/// Failures never exclude a group's last node, nor the last to which a missing worker could go, nor one
/// without which a gang cannot be whole. Returns the one to let back in, if they have.
std::optional<NodeId> node_to_pardon(const Demand& demand);

// What the driver is told when it asks how a group is doing.

WorkerStatus status_of(const Group& group, const Worker& worker);
GroupStatus status_of(const Demand& demand);
Locality locality_reached(const Demand& demand);
Explanation explain(const Demand& demand, Time now);

}  // namespace raddle::allocation
