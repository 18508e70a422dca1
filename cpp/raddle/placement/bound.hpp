#pragma once

#include <cstdint>

#include "raddle/cluster/cluster.hpp"
#include "raddle/placement/effort.hpp"
#include "raddle/placement/freedom.hpp"
#include "raddle/placement/holdings.hpp"
#include "raddle/placement/replica_index.hpp"

namespace raddle {

// No placement within `freedom`, of workers who serve `share` blocks each, has more node-local blocks than
// these.

/// In one pass: the blocks with a replica on a usable node, or the most that the best nodes hold, if that is
/// less.
std::int32_t quick_bound(const Cluster& cluster, const ReplicaIndex& locality, const Freedom& freedom,
                         std::int32_t share);

/// By Lagrangian relaxation, which tends to the bound of the linear programme. `reached` is some placement's
/// count.
std::int32_t tight_bound(const Cluster& cluster, const ReplicaIndex& locality, const Freedom& freedom,
                         std::int32_t share, std::int32_t reached, Effort& effort);

// The same in the unit of `holdings`, for workers within its limit.

std::int64_t quick_bound(const Cluster& cluster, const Holdings& holdings, const Freedom& freedom);
std::int64_t tight_bound(const Cluster& cluster, const Holdings& holdings, const Freedom& freedom,
                         std::int64_t reached, Effort& effort);

}  // namespace raddle
