#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "raddle/placement/assignment.hpp"
#include "raddle/placement/draft.hpp"
#include "raddle/placement/packing.hpp"

namespace raddle {

/// The planner's search where blocks do not count alike: for node-local bytes, under even shares of weight.
class ByteShares {
 public:
  /// For `workers` in all, which is not 0. Every argument must outlive it.
  ByteShares(const Cluster& cluster, const ReplicaIndex& locality, std::int32_t workers, Effort& effort);
  ByteShares(const ByteShares&) = delete;
  ByteShares& operator=(const ByteShares&) = delete;

  /// Fills the draft without a search, if that leaves too little to win, and returns whether it did. The
  /// draft must be empty, and for all the workers.
  bool apportion(Draft& draft);

  /// Starts afresh, and adds to the draft the workers that would read something on their nodes.
  void add_greedily(Draft& draft);

  /// Follows the draft, which may have grown since, and then moves its workers and their pieces.
  void improve(Draft& draft, const Freedom& freedom);

  /// Gives every block to one of the workers, whose nodes may differ from the last draft's.
  Assignment assign(std::span<const NodeId> node_of);

 private:
  void settle(Draft* draft);

  const Cluster& cluster_;
  const ReplicaIndex& locality_;
  std::int32_t workers_;
  Effort& effort_;
  Holdings holdings_;
  std::optional<Packing> packing_;
  std::int64_t enough_ = 0;  // From this many node-local bytes on, too little is left to win.
};

}  // namespace raddle
