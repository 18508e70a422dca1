#pragma once

#include <cstdint>
#include <vector>

#include "raddle/cluster/blocks.hpp"
#include "raddle/cluster/cluster.hpp"
#include "raddle/placement/packing.hpp"

namespace raddle {

/// By block, its worker, in even shares and with no regard to where anything is. There must be a worker.
std::vector<std::int32_t> deal_evenly(const Blocks& blocks, std::int32_t workers);

/// Gives a worker to each loose one of the first `count` pieces: on one of its nodes, or else in one of its
/// racks, or else the one who has the least. A piece that fits nowhere displaces lighter ones.
void deal_the_rest(Packing& packing, std::int32_t count, const Cluster& cluster, const ReplicaIndex& locality,
                   Effort& effort);

/// Moves pieces from workers that have more than the mean to lighter ones, where they are just as near.
void even_out(Packing& packing, Effort& effort);

}  // namespace raddle
