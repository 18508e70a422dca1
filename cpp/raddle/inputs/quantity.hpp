#pragma once

#include <cstdint>
#include <string>

#include "raddle/inputs/text.hpp"
#include "raddle/inputs/vocabulary.hpp"

namespace raddle::inputs {

/// An exact number of any size: `digits` over ten to the power of `decimals`.
struct Quantity {
  std::string digits;
  std::size_t decimals = 0;
  std::string unit;  ///< In lower case, or empty.

  [[nodiscard]] bool is_whole() const;

  /// The decimal digits of its product with `scale`, which is at most 1 PiB. Halves round to even.
  [[nodiscard]] std::string times(std::int64_t scale) const;
};

/// The number in a cell such as `1,024` or `1,5 GB`, of a table with that separator. One that could mean two
/// things, or may have been rounded, is refused with an InputError that names the heading.
Quantity quantity_in(Text cell, Text heading, char separator, Vocabulary& vocabulary);

}  // namespace raddle::inputs
