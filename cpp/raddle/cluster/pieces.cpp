#include "raddle/cluster/pieces.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace raddle {

namespace {

/// The positions of `weights` from the heaviest, with equal ones in order. It is a radix sort, which
/// overwrites `spare`, an array of the same size.
std::vector<std::int32_t> heaviest_first(std::span<const std::int64_t> weights,
                                         std::vector<std::int32_t>& spare) {
  constexpr unsigned kBits = 11;
  std::vector<std::int32_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  if (weights.empty()) return order;
  const auto range = std::ranges::minmax(weights);
  const auto below_most = [&](std::int64_t weight) { return static_cast<std::uint64_t>(range.max - weight); };
  for (unsigned shift = 0; shift < 64 && below_most(range.min) >> shift != 0; shift += kBits) {
    const auto digit = [&](std::int64_t weight) { return (below_most(weight) >> shift) % (1U << kBits); };
    std::vector<std::int32_t> next(1U << kBits);
    for (const auto weight : weights) ++next[digit(weight)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
    for (const auto at : order) spare[next[digit(weights[at])]++] = at;
    std::swap(order, spare);
  }
  return order;
}

}  // namespace

Pieces::Pieces(std::span<const std::int64_t> lengths, std::span<const std::int32_t> whole_file)
    : piece_of_(lengths.size()) {
  if (!whole_file.empty()) {
    gather_files(lengths, whole_file);
    return;
  }
  blocks_ = heaviest_first(lengths, piece_of_);
  weights_.reserve(lengths.size());
  for (const BlockId block : blocks_) {
    piece_of_[block] = size();
    weights_.push_back(lengths[block] + kOpeningWeight);
  }
}

void Pieces::gather_files(std::span<const std::int64_t> lengths, std::span<const std::int32_t> whole_file) {
  // Pieces are first numbered in the turn in which they are met.
  std::vector<std::int64_t> weight_of_turn;
  std::vector<std::int32_t> turn_of_file(std::max(std::ranges::max(whole_file), 0) + std::size_t{1}, -1);
  for (BlockId block = 0; block < std::ssize(lengths); ++block) {
    auto turn = static_cast<std::int32_t>(weight_of_turn.size());
    if (const auto file = whole_file[block]; file >= 0) {
      if (turn_of_file[file] < 0) turn_of_file[file] = turn;
      turn = turn_of_file[file];
    }
    if (turn == std::ssize(weight_of_turn)) weight_of_turn.push_back(0);
    weight_of_turn[turn] += lengths[block] + kOpeningWeight;
    piece_of_[block] = turn;
  }

  std::vector<PieceId> piece_of_turn(weight_of_turn.size());
  weights_.reserve(weight_of_turn.size());
  for (const auto turn : heaviest_first(weight_of_turn, piece_of_turn)) {
    piece_of_turn[turn] = size();
    weights_.push_back(weight_of_turn[turn]);
  }

  // Each start begins as its piece's end, and falls as the blocks are put in place from the last.
  starts_.resize(weights_.size() + 1);
  for (auto& piece : piece_of_) ++starts_[piece = piece_of_turn[piece]];
  std::inclusive_scan(starts_.begin(), starts_.end(), starts_.begin());
  blocks_.resize(lengths.size());
  for (auto block = static_cast<BlockId>(lengths.size()); block-- > 0;)
    blocks_[--starts_[piece_of_[block]]] = block;
}

ShareLimit Pieces::limit_for(std::int32_t workers) const {
  std::span rest(weights_);
  std::int64_t total = std::reduce(rest.begin(), rest.end());
  for (; workers > 1 && rest.size() > 1 && rest.front() > total / workers; --workers) {
    total -= rest.front();
    rest = rest.subspan(1);
  }
  if (std::ssize(rest) < workers) return {total, total, total};
  const std::int64_t mean = total / workers;
  const auto even = mean + std::min(mean / 20, rest.front());
  ShareLimit limit{mean, even, even};

  // Before a piece is dealt, some worker has no more than the mean so far. And some worker has no more
  // pieces than the mean number, which weigh no more than as many of the heaviest.
  std::int64_t dealt = 0;
  std::int64_t heaviest = 0;
  for (std::size_t round = 0; round * workers < rest.size(); heaviest += rest[round++]) {
    const auto pieces = rest.subspan(round * workers);
    for (const auto weight : pieces.first(std::min<std::size_t>(workers, pieces.size()))) {
      if (mean + weight <= limit.most) return limit;
      limit.most = std::max(limit.most, std::min(dealt / workers, heaviest) + weight);
      dealt += weight;
    }
  }
  return limit;
}

}  // namespace raddle
