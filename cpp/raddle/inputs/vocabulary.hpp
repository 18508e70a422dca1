#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "raddle/inputs/striping.hpp"
#include "raddle/inputs/text.hpp"

namespace raddle::inputs {

/// What single words mean. The caller knows that, because it needs Unicode's tables or is shared with the
/// JSON formats. Readers remember the answers that they need often. Any call may throw an InputError.
class Vocabulary {
 public:
  Vocabulary() = default;
  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;
  virtual ~Vocabulary() = default;

  /// The text as a message quotes it, cut to `most` characters.
  virtual std::string quoted(Text text, std::size_t most) = 0;
  virtual std::string lowered(Text text) = 0;

  /// Whether it is all digits, of any script.
  virtual bool is_number(Text text) = 0;

  /// Whether a cell only names a unit of size.
  virtual bool is_unit(Text cell) = 0;

  /// The bytes in a lower-case unit, which is at most 1 PiB. Errors name the heading.
  virtual std::int64_t bytes_in(Text unit, Text heading) = 0;

  /// Of an erasure coding policy.
  virtual Striping striping(Text policy) = 0;

  /// The number, from 0 and without gaps, of a replica's location such as "/rack1/n1:9866". A `rack` that is
  /// not empty replaces its own.
  virtual std::int32_t location(Text place, Text rack) = 0;
};

}  // namespace raddle::inputs
