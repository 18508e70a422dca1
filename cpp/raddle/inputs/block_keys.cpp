#include "raddle/inputs/block_keys.hpp"

#include <algorithm>
#include <bit>
#include <compare>
#include <utility>

namespace raddle::inputs {
namespace {

struct BlockKey {
  std::int32_t file = 0;
  std::int64_t offset = 0;
  std::uint64_t name = 0;

  [[nodiscard]] std::uint64_t hash() const { return mixed(mixed(mixed(mixed(0, file), offset), name), 0); }
  auto operator<=>(const BlockKey&) const = default;
};

}  // namespace

void BlockKeys::add(Given given, Text name, std::int64_t line) {
  if (has_names_) names_.push_back(hash_of(name));
  if (!runs_.empty() && runs_.back().given == given) {
    Run& run = runs_.back();
    if (run.blocks == 1) run.step = line - run.first_line;
    if (line == run.first_line + run.step * run.blocks) {
      ++run.blocks;
      return;
    }
  }
  runs_.push_back({.first_line = line, .blocks = 1, .given = given});
}

/// Calls `visit(key, line)` for each block that is named.
template <typename Visit>
void BlockKeys::for_each_key(const Listing& listing, const Visit& visit) const {
  std::int32_t first = 0;
  for (const auto& [first_line, step, blocks, given] : runs_) {
    for (auto block = first; given.is_named && block < first + blocks; ++block) {
      visit(BlockKey{listing.files[block], given.has_offset ? listing.offsets[block] : kUnknown,
                     has_names_ ? names_[block] : 0},
            first_line + step * (block - first));
    }
    first += blocks;
  }
}

std::optional<BlockKeys::Repeat> BlockKeys::first_repeat(const Listing& listing) const {
  // A table that is in order of file and offset, as most are, has none.
  std::optional<BlockKey> last;
  bool rises = true;
  for_each_key(listing,
               [&](const BlockKey& key, std::int64_t) { rises = std::exchange(last, key) < key && rises; });
  if (rises) return std::nullopt;

  // Keys are hashed into a table of bits. Only those that share their bit, about one in 16, are then sorted.
  const auto bits = std::bit_ceil(listing.files.size() * 12 + 64);
  std::vector<std::uint64_t> is_set(bits / 64);
  const auto set = [&](std::uint64_t hash) {
    is_set[(hash & (bits - 1)) / 64] |= std::uint64_t{1} << hash % 64;
  };
  const auto test = [&](std::uint64_t hash) {
    return (is_set[(hash & (bits - 1)) / 64] >> hash % 64) % 2 == 1;
  };

  std::vector<std::uint64_t> shared;
  for_each_key(listing, [&](const BlockKey& key, std::int64_t) {
    if (test(key.hash())) shared.push_back(key.hash());
    set(key.hash());
  });
  std::ranges::fill(is_set, 0);
  std::ranges::for_each(shared, set);

  std::vector<std::pair<BlockKey, std::int64_t>> suspects;
  suspects.reserve(2 * shared.size());
  for_each_key(listing, [&](const BlockKey& key, std::int64_t line) {
    if (test(key.hash())) suspects.emplace_back(key, line);
  });
  std::ranges::sort(suspects);

  std::optional<Repeat> earliest;
  for (std::size_t at = 1; at < suspects.size(); ++at) {
    const Repeat lines{suspects[at - 1].second, suspects[at].second};
    if (suspects[at - 1].first == suspects[at].first && (!earliest || lines.again < earliest->again))
      earliest = lines;
  }
  return earliest;
}

}  // namespace raddle::inputs
