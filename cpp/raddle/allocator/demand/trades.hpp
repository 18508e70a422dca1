#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "raddle/allocator/demand/block_shares.hpp"
#include "raddle/placement/replica_index.hpp"

namespace raddle::allocation {

/// The moves by which `worker`, granted on `node`, gets some of `offered` in return for blocks that are less
/// near. `offered` are other workers' blocks on that node, and the group has `workers` in all.
///
/// Blocks that count alike are traded one for one. Others go by whole pieces, and no share grows past its
/// limit.
std::vector<BlockShares::Move> trades_for(WorkerIndex worker, NodeId node, std::span<const BlockId> offered,
                                          const ReplicaIndex& replicas, BlockShares& shares,
                                          std::int32_t workers);

}  // namespace raddle::allocation
