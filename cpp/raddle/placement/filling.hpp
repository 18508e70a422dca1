#pragma once

// Ways to fill a draft that take no notice of data, and seek only to hold many workers.

#include "raddle/placement/draft.hpp"
#include "raddle/placement/effort.hpp"

namespace raddle {

/// Adds workers to the emptiest nodes and racks, until none can take one.
void spread_without_data(Draft& draft, Effort& effort);

/// Where caps cross, a worker in one place can keep out two in others. So this moves workers along chains
/// that end in room for one more, until the draft has added `most` or a bounded search finds no chain.
void make_room(Draft& draft, std::int64_t most, Effort& effort);

}  // namespace raddle
