#pragma once

#include <algorithm>
#include <cstdint>

namespace raddle::inputs {

/// Erasure coding deals cells of data in turn to a group's first `data_parts`. The other parts are parity.
/// Both numbers are positive.
struct Striping {
  std::uint64_t data_parts = 1;
  std::uint64_t cell_bytes = 1;

  /// How many of a group's `length` bytes are in one part, numbered from 0.
  [[nodiscard]] std::uint64_t bytes_in(std::uint64_t part, std::uint64_t length) const {
    if (part >= data_parts) return 0;
    const auto rest = length % (data_parts * cell_bytes);
    const auto in_last_stripe = std::min(rest - std::min(rest, part * cell_bytes), cell_bytes);
    return (length - rest) / data_parts + in_last_stripe;
  }
};

}  // namespace raddle::inputs
