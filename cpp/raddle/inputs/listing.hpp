#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "raddle/base/column.hpp"
#include "raddle/inputs/spellings.hpp"
#include "raddle/inputs/texts.hpp"
#include "raddle/inputs/vocabulary.hpp"

namespace raddle::inputs {

inline constexpr std::int32_t kUnknown = -1;

/// Offsets and lengths are less than this.
inline constexpr std::uint64_t kTooManyBytes = std::uint64_t{1} << 63U;

/// The blocks that a file lists. Block b is on the locations from `replicas[starts[b]]` to the next block's.
struct Listing {
  Column<std::int64_t> starts;
  Column<std::int32_t> replicas;  ///< Numbered by the Vocabulary.
  Column<std::int32_t> files;     ///< By block, its number in `paths`, or kUnknown.
  Column<std::int64_t> offsets;   ///< By block.
  Column<std::int64_t> lengths;   ///< By block, or kUnknown.
  Column<std::int64_t> held;      ///< By replica, a part's bytes or kUnknown. Empty if none is a part.
  Texts paths;
};

/// Collects a Listing, one block at a time.
class ListingBuilder {
 public:
  explicit ListingBuilder(Vocabulary& vocabulary) : vocabulary_(vocabulary) { starts_.push_back(0); }

  /// As `Vocabulary::location`, which is asked once for each spelling.
  std::int32_t location(Text place, Text rack = {}) {
    if (!rack.empty()) return location_on_rack(place, rack);
    const auto known = spellings_.find(place);
    return known ? *known : learn(place, place, rack);
  }

  /// A hint that `location` is about to be called for these places, with no racks.
  void expect(std::span<const Text> places) const { spellings_.prefetch(places); }

  [[nodiscard]] TextNumbers& paths() { return paths_; }

  /// Begins the next block, which has no replicas yet.
  void add_block(std::int32_t file, std::uint64_t offset, std::optional<std::uint64_t> length);

  /// Both add to the last block. A part has `bytes` of an erasure-coded group.
  void add_replica(std::int32_t location) {
    replicas_.push_back(location);
    ++starts_.back();
  }
  void add_part(std::int32_t location, std::uint64_t bytes);

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(files_.size()); }

  /// Nothing may be called afterwards.
  Listing finish();

 private:
  std::int32_t location_on_rack(Text place, Text rack);
  std::int32_t learn(Text spelling, Text place, Text rack);

  Vocabulary& vocabulary_;
  Spellings spellings_;
  std::string spelling_;  // Kept for its memory.

  TextNumbers paths_;
  GrowingColumn<std::int64_t> starts_;
  GrowingColumn<std::int32_t> replicas_;
  GrowingColumn<std::int32_t> files_;
  GrowingColumn<std::int64_t> offsets_;
  GrowingColumn<std::int64_t> lengths_;
  GrowingColumn<std::int64_t> held_;
};

/// Throws the error for a block whose offset or length, given in decimal, is kTooManyBytes or more.
[[noreturn]] void refuse_extent(const std::string& offset, const std::optional<std::string>& length);

}  // namespace raddle::inputs
