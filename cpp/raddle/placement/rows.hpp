#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "raddle/base/error.hpp"

namespace raddle {

/// Lists of numbers, stored end to end.
class Rows {
 public:
  /// It leaves room for `replace` to lengthen rows. That takes no memory until it is written to.
  void reserve(std::size_t rows, std::size_t entries) {
    extents_.reserve(rows);
    entries_.reserve(entries + entries / 2);
  }

  /// `write(row, out)` stores a row from `out` on, and returns its end. It is for large tables, which it
  /// makes several times faster than `push`.
  template <typename Write>
  static Rows written_by(std::int32_t count, std::size_t most_entries, Write write) {
    Rows rows;
    rows.reserve(count, most_entries);
    rows.extents_.resize(count);
    rows.entries_.resize(most_entries);
    std::int32_t* const first = rows.entries_.data();
    std::int32_t* out = first;
    for (std::int32_t row = 0; row < count; ++row) {
      const auto* start = std::exchange(out, write(row, out));
      rows.extents_[row] = {start - first, out - start};
    }
    rows.written_ = out - first;
    rows.entries_.resize(rows.written_);
    return rows;
  }

  /// Adds to the row being written, which `end_row` completes.
  void push(std::int32_t entry) { entries_.push_back(entry); }
  void end_row() {
    extents_.emplace_back(written_, std::ssize(entries_) - written_);
    written_ = std::ssize(entries_);
  }

  /// Between rows only. A row that grows moves to the end, and the space that it leaves is not used again.
  /// `entries` must not be part of these rows.
  void replace(std::int32_t row, std::span<const std::int32_t> entries);

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(extents_.size()); }
  [[nodiscard]] std::int64_t entry_count() const { return written_ - unused_; }
  [[nodiscard]] std::int32_t length(std::int32_t row) const { return extents_[row].length(); }
  std::span<const std::int32_t> operator[](std::int32_t row) const {
    return {entries_.data() + extents_[row].start(), static_cast<std::size_t>(length(row))};
  }

  /// Starts to bring the row into the cache.
  void prefetch(std::int32_t row) const { __builtin_prefetch(entries_.data() + extents_[row].start()); }

  /// For each number below `columns`, the rows that list it, in rising order.
  [[nodiscard]] Rows transposed(std::int32_t columns) const;

 private:
  /// Where a row is, in one word: large plans spend their time on reading these.
  class Extent {
   public:
    Extent() = default;
    Extent(std::int64_t start, std::int64_t length) : packed_(start * kLengths + length) {}
    [[nodiscard]] std::int64_t start() const { return static_cast<std::int64_t>(packed_ / kLengths); }
    [[nodiscard]] std::int32_t length() const { return static_cast<std::int32_t>(packed_ % kLengths); }

   private:
    static constexpr std::uint64_t kLengths = 1U << 26U;
    static_assert(kMaxBlocks < kLengths);

    std::uint64_t packed_ = 0;
  };

  std::vector<Extent> extents_;
  std::vector<std::int32_t> entries_;
  std::int64_t written_ = 0;  // The entries before the row being written.
  std::int64_t unused_ = 0;   // Those of them that `replace` has left in no row.
};

/// Which bins each item may go in, and the reverse.
struct Bipartite {
  Bipartite() = default;
  Bipartite(Rows bins_by_item, std::int32_t bins)
      : bins_of(std::move(bins_by_item)), items_of(bins_of.transposed(bins)) {}

  Rows bins_of;
  Rows items_of;
};

}  // namespace raddle
