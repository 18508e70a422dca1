#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "raddle/base/names.hpp"
#include "raddle/inputs/block_keys.hpp"
#include "raddle/inputs/listing.hpp"
#include "raddle/inputs/table.hpp"

namespace raddle::inputs {

/// Which of a table's columns hold what, by their positions.
struct BlockColumns {
  std::vector<std::size_t> hosts;
  std::vector<std::size_t> racks;
  std::optional<std::size_t> block;
  std::optional<std::size_t> path;
  std::optional<std::size_t> offset;
  std::optional<std::size_t> length;
  std::vector<std::string> units;  ///< By column, the unit that its heading names, or "".
  bool row_is_replica = false;     ///< Whether a path alone is enough to name a block.
};

/// Reads a table with a row for each block. Rows in a run that name the same block are replicas of it.
///
/// Any call may throw a LineError. Nothing may be fed after that, or after `finish`.
class BlocksCsvReader {
 public:
  BlocksCsvReader(TableShape shape, BlockColumns columns, Vocabulary& vocabulary, std::int64_t longest_gap);

  void feed(Text chunk);
  Listing finish();

  /// The line and path of the first block whose offset is lost, because an earlier one has no length.
  [[nodiscard]] const std::optional<std::pair<std::int64_t, std::string>>& adrift() const { return adrift_; }

 private:
  using Bytes = std::optional<std::uint64_t>;

  struct Row {
    std::int64_t line = 0;
    std::int32_t file = kUnknown;
    Bytes offset;
    Bytes length;
    bool is_named = false;
  };

  void take_row(std::int64_t line, std::span<const Text> cells);
  void begin_block(const Row& row, Text name, std::span<const Text> cells);
  void locate_replicas(std::span<const Text> cells);
  std::int32_t file_number(Text path);
  Bytes bytes_at(std::span<const Text> cells, std::optional<std::size_t> column);
  std::string exact_bytes(Text cell, std::size_t column);

  BlockColumns columns_;
  Vocabulary& vocabulary_;
  TableReader table_;
  ListingBuilder builder_;
  BlockKeys keys_;

  Row block_;  // The first row of the last block.
  std::string block_name_;
  std::vector<std::int32_t> last_block_at_;  // By location.
  std::vector<std::uint64_t> end_of_file_;   // For files whose rows give no offsets.
  std::vector<bool> is_unmeasured_;          // By file: whether such a row gave no length either.
  std::optional<std::pair<std::int64_t, std::string>> adrift_;
  TextMap<std::int64_t> bytes_in_unit_;

  // Of the row being read.
  std::vector<Text> places_;
  std::vector<Text> racks_;
  std::vector<std::int32_t> locations_;
};

}  // namespace raddle::inputs
