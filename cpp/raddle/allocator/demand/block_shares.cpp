#include "raddle/allocator/demand/block_shares.hpp"

#include <set>

namespace raddle::allocation {

void BlockShares::assign(std::vector<WorkerIndex> worker_of) {
  worker_of_ = std::move(worker_of);
  blocks_of_.clear();
  limit_.reset();
  traded_.reset();
  for (BlockId block = 0; block < std::ssize(worker_of_); ++block)
    blocks_of_[worker_of_[block]].push_back(block);
}

void BlockShares::pass_on(WorkerIndex from, WorkerIndex to) {
  auto share = blocks_of_.extract(from);
  if (share.empty()) return;
  for (const BlockId block : share.mapped()) worker_of_[block] = to;
  if (to != kNoWorker) blocks_of_[to] = std::move(share.mapped());
}

void BlockShares::move(std::span<const Move> moves) {
  std::set<WorkerIndex> givers;
  for (const auto& [block, to] : moves) {
    givers.insert(std::exchange(worker_of_[block], to));
    blocks_of_[to].push_back(block);
    if (traded_) traded_->push_back(block);
  }
  for (const WorkerIndex worker : givers)
    std::erase_if(blocks_of_[worker], [&](BlockId block) { return worker_of_[block] != worker; });
}

std::int64_t BlockShares::limit(const Pieces& pieces, std::int32_t workers) {
  if (!limit_) limit_ = pieces.limit_for(workers).most;
  return *limit_;
}

void BlockShares::take_changes(bool all, SavedGroup& saved) {
  if (all || !traded_) {
    saved.worker_of = worker_of_;
  } else {
    saved.blocks = std::move(*traded_);
    for (const BlockId block : saved.blocks) saved.worker_of.push_back(worker_of_[block]);
  }
  traded_.emplace();
}

std::span<const BlockId> BlockShares::of(WorkerIndex worker) const {
  const auto found = blocks_of_.find(worker);
  return found == blocks_of_.end() ? std::span<const BlockId>() : found->second;
}

}  // namespace raddle::allocation
