#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "raddle/cluster/cluster.hpp"
#include "raddle/placement/effort.hpp"
#include "raddle/placement/matching.hpp"
#include "raddle/placement/replica_index.hpp"

namespace raddle {

struct Assignment {
  std::vector<std::int32_t> worker_of;  ///< By block.
  Reach reach;
};

/// Gives every block to a worker, at most `share` each: as many as can be on their node, then nearly as many
/// as can be on their rack, and the rest to whoever has the fewest. `node_of` is by worker, and not empty;
/// `matching` has their seats.
Assignment assign_blocks(const Cluster& cluster, const ReplicaIndex& locality,
                         std::span<const NodeId> node_of, std::int32_t share, Matching matching,
                         Effort& effort);

}  // namespace raddle
