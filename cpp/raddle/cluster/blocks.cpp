#include "raddle/cluster/blocks.hpp"

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>

#include "raddle/base/error.hpp"

namespace raddle {
namespace {

// Sums of a few totals still fit in 64 bits.
constexpr std::int64_t kMaxBytes = std::int64_t{1} << 60U;

/// Whether any file that must stay whole has several blocks.
bool any_repeats(std::span<const std::int32_t> whole_file) {
  std::vector<bool> seen;
  for (const auto file : whole_file) {
    if (file < 0) continue;
    if (file >= std::ssize(seen)) seen.resize(2 * static_cast<std::size_t>(file) + 1);
    if (seen[file]) return true;
    seen[file] = true;
  }
  return false;
}

}  // namespace

Blocks::Blocks(std::vector<Location> locations, Column<std::int64_t> starts, Column<std::int32_t> replicas,
               Contents contents)
    : locations_(std::move(locations)),
      starts_(std::move(starts)),
      replicas_(std::move(replicas)),
      contents_(std::move(contents)) {
  if (starts_.empty() || starts_[0] != 0 || starts_[starts_.size() - 1] != std::ssize(replicas_) ||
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
  if (differ || any_repeats(whole_file)) sorted_ = std::make_shared<Sorted>();
}

const Pieces& Blocks::pieces() const {
  static const Pieces none;
  if (count_alike()) return none;
  std::call_once(sorted_->once, [this] {
    const auto& [lengths, _, whole_file] = contents_;
    sorted_->pieces =
        lengths.empty() ? Pieces(std::vector(size(), kUsualLength), whole_file) : Pieces(lengths, whole_file);
  });
  return sorted_->pieces;
}

bool Blocks::operator==(const Blocks& other) const {
  return std::tie(locations_, starts_, replicas_, contents_) ==
         std::tie(other.locations_, other.starts_, other.replicas_, other.contents_);
}

std::string unmatched_blocks_note(std::int32_t blocks) {
  return std::to_string(blocks) + (blocks == 1 ? " block has" : " blocks have") +
         " no replica on a node of the cluster";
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
