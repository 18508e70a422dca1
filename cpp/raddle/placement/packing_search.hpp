#pragma once

#include <cstdint>

#include "raddle/placement/draft.hpp"
#include "raddle/placement/effort.hpp"
#include "raddle/placement/packing.hpp"

namespace raddle {

// The packing has all of a plan's workers, and those with a node are the draft's, fixed or added.

/// Starts an empty packing: seats the draft's workers, and then adds others one by one, each where it reads
/// the most further bytes, until none would read any.
void pack_greedily(Packing& packing, Draft& draft, Effort& effort);

/// Moves pieces, and workers unless `draft` is null, until `enough` bytes are node-local or little more is
/// won. It ends on the best packing seen.
void improve_packing(Packing& packing, Draft* draft, std::int64_t enough, Effort& effort);

}  // namespace raddle
