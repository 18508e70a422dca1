#pragma once

#include <cstdint>

#include "raddle/placement/planner.hpp"

namespace raddle {

/// Into how many slices the blocks should be cut for so many workers. It is 1 if `place` should have them
/// all.
///
/// The search for node-local bytes takes some 300 bytes a block, and gains little from seeing more than
/// millions at once.
std::int32_t slices_for(const Blocks& blocks, std::int32_t workers);

/// What would otherwise be asked of an index of all the blocks.
struct SlicedFigures {
  std::int32_t unmatched_blocks = 0;

  /// As `node_local_bound`, but looser: they ignore caps on racks, and that several nodes may count on one
  /// block.
  std::int64_t most_local_blocks = 0;
  std::int64_t most_local_bytes = 0;
};

struct SlicedPlan {
  Plan plan;
  SlicedFigures figures;
};

/// As `place`, in the memory of one slice. Each slice is an even sample of the pieces. The first decides
/// where the workers go, and each is then shared out among them.
///
/// The blocks must not count alike, and no piece may weigh over a twentieth of a mean share. The request's
/// `locality` is not used.
SlicedPlan place_in_slices(const Cluster& cluster, PlanRequest request, const Blocks& blocks,
                           std::int32_t slices, const Checkpoint& checkpoint = never_interrupted);

}  // namespace raddle
