#pragma once

#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "raddle/allocator/context.hpp"
#include "raddle/allocator/records.hpp"

namespace raddle::allocation {

/// Owns which worker each of a group's blocks is for.
class BlockShares {
 public:
  /// A block, and the worker that gets it.
  using Move = std::pair<BlockId, WorkerIndex>;

  /// Replaces all shares. An empty list leaves the blocks unshared.
  void assign(std::vector<WorkerIndex> worker_of);

  /// Gives all of one worker's blocks to another, which may be kNoWorker.
  void pass_on(WorkerIndex from, WorkerIndex to);

  /// Gives blocks to other workers. No block may move twice, or to the worker that has it.
  void move(std::span<const Move> moves);

  /// The most that a share of the blocks' pieces may weigh. It is worked out once for each `assign`.
  std::int64_t limit(const Pieces& pieces, std::int32_t workers);

  /// Adds `all` the shares to `saved`, or the blocks that have changed workers since the last call.
  void take_changes(bool all, SavedGroup& saved);

  [[nodiscard]] std::span<const BlockId> of(WorkerIndex worker) const;

  /// The worker of each block.
  [[nodiscard]] const std::vector<WorkerIndex>& worker_of() const { return worker_of_; }

 private:
  std::vector<WorkerIndex> worker_of_;
  std::unordered_map<WorkerIndex, std::vector<BlockId>> blocks_of_;
  std::optional<std::int64_t> limit_;
  std::optional<std::vector<BlockId>> traded_;  // Since they were saved. None if they never were.
};

}  // namespace raddle::allocation
