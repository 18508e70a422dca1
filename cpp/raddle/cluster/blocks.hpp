#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "raddle/base/column.hpp"
#include "raddle/cluster/pieces.hpp"

namespace raddle {

/// A machine that stores replicas, as the file system knows it. It need not be a node of the cluster.
struct Location {
  std::vector<std::string> names;  ///< Its host name, its address, or both.
  std::string rack;                ///< "" if the source did not say.

  bool operator==(const Location&) const = default;
};

/// What is known of blocks beyond their places. Each list is empty if it has nothing to say.
struct Contents {
  Column<std::int64_t> lengths;     ///< By block, in bytes.
  Column<std::int64_t> held;        ///< By replica, how much of its block it is. It needs `lengths`.
  Column<std::int32_t> whole_file;  ///< By block, its file's number if that must stay whole, or else -1.

  bool operator==(const Contents&) const = default;
};

/// Where the replicas of each block are, in compressed rows.
class Blocks {
 public:
  Blocks() = default;

  /// Block b has the replicas at positions starts[b] to starts[b + 1], each an index into `locations`.
  Blocks(std::vector<Location> locations, Column<std::int64_t> starts, Column<std::int32_t> replicas,
         Contents contents = {});

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(starts_.size() - 1); }
  [[nodiscard]] std::size_t replica_count() const { return replicas_.size(); }
  [[nodiscard]] const std::vector<Location>& locations() const { return locations_; }
  [[nodiscard]] std::span<const std::int32_t> replicas_of(BlockId block) const {
    return std::span(replicas_).subspan(starts_[block], starts_[block + 1] - starts_[block]);
  }

  /// None if the lengths are not known.
  [[nodiscard]] std::optional<std::int64_t> total_bytes() const { return total_bytes_; }

  /// In bytes. If the lengths are not known, every block has HDFS's usual one.
  [[nodiscard]] std::int64_t length(BlockId block) const {
    return contents_.lengths.empty() ? kUsualLength : contents_.lengths[block];
  }

  /// Whether any replica is only a part of its block, as in an erasure-coded file.
  [[nodiscard]] bool has_parts() const { return !contents_.held.empty(); }

  /// The bytes of the block that its replica number `replica` has.
  [[nodiscard]] std::int64_t held(BlockId block, std::size_t replica) const {
    return has_parts() ? contents_.held[starts_[block] + replica] : length(block);
  }

  /// Whether any block is as good as any other, so that shares are a matter of counting.
  [[nodiscard]] bool count_alike() const { return sorted_ == nullptr; }

  /// There are none if the blocks count alike. The first call sorts them, so blocks that are only read,
  /// merged or renamed never pay for that.
  [[nodiscard]] const Pieces& pieces() const;

  /// The most workers that can each have something to read.
  [[nodiscard]] std::int32_t piece_count() const { return count_alike() ? size() : pieces().size(); }

  bool operator==(const Blocks& other) const;

 private:
  static constexpr std::int64_t kUsualLength = 128 << 20;

  struct Sorted {
    std::once_flag once;
    Pieces pieces;
  };

  void weigh();

  std::vector<Location> locations_;
  Column<std::int64_t> starts_{std::vector<std::int64_t>{0}};
  Column<std::int32_t> replicas_;
  Contents contents_;
  std::optional<std::int64_t> total_bytes_;
  std::shared_ptr<Sorted> sorted_;  // None if the blocks count alike.
};

/// A sentence on so many blocks that are on no node.
std::string unmatched_blocks_note(std::int32_t blocks);

/// If there are more workers than pieces, a sentence that says so.
std::optional<std::string> idle_workers_note(const Blocks& blocks, std::int32_t workers);

}  // namespace raddle
