#pragma once

// Where there are workers enough for all the data, the choice of nodes hardly matters and a search is wasted.
// These fill an empty draft by what each node can expect to serve, in a few passes over the blocks.

#include <cstdint>
#include <optional>

#include "raddle/placement/draft.hpp"
#include "raddle/placement/effort.hpp"
#include "raddle/placement/holdings.hpp"
#include "raddle/placement/matching.hpp"
#include "raddle/placement/packing.hpp"
#include "raddle/placement/replica_index.hpp"

namespace raddle {

/// The matching for the workers that it added, if no placement could serve more blocks. Otherwise the draft
/// is left empty.
std::optional<Matching> apportion_blocks(Draft& draft, const ReplicaIndex& locality, std::int32_t share,
                                         Effort& effort);

/// One byte in this many is not worth a search.
inline constexpr std::int64_t kNegligibleByteOneIn = 200;

/// The packing of every piece, if it added all the workers and no placement could gain more than a negligible
/// part of the bytes. Otherwise the draft is left empty.
std::optional<Packing> apportion_bytes(Draft& draft, const Holdings& holdings, const ReplicaIndex& locality,
                                       Effort& effort);

}  // namespace raddle
