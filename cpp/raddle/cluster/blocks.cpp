#include "raddle/cluster/blocks.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "raddle/base/error.hpp"

namespace raddle {
namespace {

// Sums of a few totals still fit in 64 bits.
constexpr std::int64_t kMaxBytes = std::int64_t{1} << 60U;

}  // namespace

Blocks::Blocks(std::vector<Location> locations, std::vector<std::int64_t> starts,
               std::vector<std::int32_t> replicas, Contents contents)
    : locations_(std::move(locations)),
      starts_(std::move(starts)),
      replicas_(std::move(replicas)),
      contents_(std::move(contents)) {
  if (starts_.empty() || starts_.front() != 0 || starts_.back() != std::ssize(replicas_) ||
      !std::ranges::is_sorted(starts_)) {
    throw InputError("block starts must rise from 0 to the number of replicas");
  }
  check_count("blocks", std::ssize(starts_) - 1, kMaxBlocks);
  for (const auto replica : replicas_) {
    if (replica < 0 || replica >= std::ssize(locations_)) {
      throw InputError("a replica is on host number " + std::to_string(replica) + ", but there are " +
                       std::to_string(locations_.size()) + " hosts");
    }
  }
  weigh();
}

void Blocks::weigh() {
  const auto& [lengths, held, whole_file] = contents_;
  const auto fits = [](const auto& list, std::size_t size) { return list.empty() || list.size() == size; };
  if (!fits(lengths, size()) || !fits(whole_file, size()) ||
      !fits(held, lengths.empty() ? 0 : replica_count()))
    throw InputError("the blocks' lengths, parts and files do not match their number");
  if (!lengths.empty()) total_bytes_ = 0;
  for (BlockId block = 0; block < std::ssize(lengths); ++block) {
    if (lengths[block] < 0 || lengths[block] > kMaxBytes - *total_bytes_)
      throw InputError("the blocks' lengths must not be negative, nor add up to more than 1 EiB");
    *total_bytes_ += lengths[block];
    for (auto at = starts_[block]; has_parts() && at < starts_[block + 1]; ++at) {
      if (held[at] < 0 || held[at] > lengths[block])
        throw InputError("a part of block " + std::to_string(block) + " is not within the block's length");
    }
  }

  const bool differ =
      has_parts() || std::ranges::adjacent_find(lengths, std::not_equal_to()) != lengths.end();
  if (!differ && whole_file.empty()) return;
  pieces_ =
      lengths.empty() ? Pieces(std::vector(size(), kUsualLength), whole_file) : Pieces(lengths, whole_file);
  if (!differ && pieces_.size() == size()) pieces_ = {};
}

std::optional<std::string> idle_workers_note(const Blocks& blocks, std::int32_t workers) {
  const auto pieces = blocks.piece_count();
  if (workers <= pieces) return std::nullopt;
  const auto counted = [](std::int32_t count, const char* one, const char* many) {
    return std::to_string(count) + (count == 1 ? one : many);
  };
  std::string note = counted(workers - pieces, " worker has", " workers have") +
                     " nothing to read: the data is " + counted(blocks.size(), " block", " blocks");
  if (pieces < blocks.size())
    note += ", and " + counted(pieces, " piece", " pieces") + " with files kept whole";
  return note;
}

}  // namespace raddle
