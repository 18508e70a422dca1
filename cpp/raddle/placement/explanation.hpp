#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "raddle/constraint/reason.hpp"

namespace raddle {

/// How many workers fit, and why no more would.
struct Explanation {
  std::int32_t wanted = 0;
  std::int32_t placed = 0;
  std::int32_t nodes = 0;
  ReasonCounts reasons;  ///< Each node that cannot take another worker, once.
  std::vector<std::string> notes;
  bool awaits_grants = false;  ///< The nodes may have room for the others, so it is unknown how many fit.

  bool operator==(const Explanation&) const = default;
};

/// "148 of 200 workers fit: of 120 nodes, 43 lack os=rhel9, 3 are draining", then each note on its own line.
std::string describe(const Explanation& explanation);

}  // namespace raddle
