#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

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
  std::vector<std::int64_t> lengths;     ///< By block, in bytes.
  std::vector<std::int64_t> held;        ///< By replica, how much of its block it is. It needs `lengths`.
  std::vector<std::int32_t> whole_file;  ///< By block, its file's number if that must stay whole, or else -1.

  bool operator==(const Contents&) const = default;
};

/// Where the replicas of each block are, in compressed rows.
class Blocks {
 public:
  Blocks() = default;

  /// Block b has the replicas at positions starts[b] to starts[b + 1], each an index into `locations`.
  Blocks(std::vector<Location> locations, std::vector<std::int64_t> starts,
         std::vector<std::int32_t> replicas, Contents contents = {});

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
  [[nodiscard]] bool count_alike() const { return pieces_.size() == 0; }

  /// There are none if the blocks count alike.
  [[nodiscard]] const Pieces& pieces() const { return pieces_; }

  /// The most workers that can each have something to read.
  [[nodiscard]] std::int32_t piece_count() const { return count_alike() ? size() : pieces_.size(); }

  bool operator==(const Blocks&) const = default;

 private:
  static constexpr std::int64_t kUsualLength = 128 << 20;

  void weigh();

  std::vector<Location> locations_;
  std::vector<std::int64_t> starts_{0};
  std::vector<std::int32_t> replicas_;
  Contents contents_;
  std::optional<std::int64_t> total_bytes_;
  Pieces pieces_;
};

/// If there are more workers than pieces, a sentence that says so.
std::optional<std::string> idle_workers_note(const Blocks& blocks, std::int32_t workers);

}  // namespace raddle
