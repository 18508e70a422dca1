#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "raddle/base/column.hpp"
#include "raddle/inputs/listing.hpp"

namespace raddle::inputs {

/// Finds a block that a table names in two places, by its file, name and offset. The Listing has most of
/// that, so only names take memory here, as hashes.
class BlockKeys {
 public:
  /// What a row says of its block.
  struct Given {
    bool is_named = false;  ///< Whether it says enough to tell the block from others.
    bool has_offset = false;

    bool operator==(const Given&) const = default;
  };

  /// Two lines.
  struct Repeat {
    std::int64_t first = 0;
    std::int64_t again = 0;
  };

  explicit BlockKeys(bool has_names) : has_names_(has_names) {}

  /// Notes the next block.
  void add(Given given, Text name, std::int64_t line);

  /// `listing` has the blocks that were noted.
  [[nodiscard]] std::optional<Repeat> first_repeat(const Listing& listing) const;

 private:
  /// Blocks that are given alike, on evenly spaced lines. Most tables are one run.
  struct Run {
    std::int64_t first_line = 0;
    std::int64_t step = 0;
    std::int32_t blocks = 0;
    Given given;
  };

  template <typename Visit>
  void for_each_key(const Listing& listing, const Visit& visit) const;

  bool has_names_;
  std::vector<Run> runs_;
  GrowingColumn<std::uint64_t> names_;
};

}  // namespace raddle::inputs
