#include "raddle/cluster/pieces.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <unordered_map>

namespace raddle {

Pieces::Pieces(std::span<const std::int64_t> lengths, std::span<const std::int32_t> whole_file)
    : piece_of_(lengths.size()), blocks_(lengths.size()) {
  struct Found {
    std::int64_t weight;
    std::int32_t blocks;
    std::int32_t turn;
  };
  std::vector<Found> found;
  std::unordered_map<std::int32_t, std::int32_t> turn_of_file;
  for (BlockId block = 0; block < std::ssize(lengths); ++block) {
    auto turn = static_cast<std::int32_t>(found.size());
    if (!whole_file.empty() && whole_file[block] >= 0)
      turn = turn_of_file.try_emplace(whole_file[block], turn).first->second;
    if (turn == std::ssize(found)) found.push_back({0, 0, turn});
    found[turn].weight += lengths[block] + kOpeningWeight;
    ++found[turn].blocks;
    piece_of_[block] = turn;
  }
  std::ranges::stable_sort(found, std::greater(), &Found::weight);

  std::vector<PieceId> piece_of_turn(found.size());
  starts_.push_back(0);
  for (const auto& [weight, blocks, turn] : found) {
    piece_of_turn[turn] = size();
    weights_.push_back(weight);
    starts_.push_back(starts_.back() + blocks);
  }
  auto next = starts_;
  for (BlockId block = 0; block < std::ssize(lengths); ++block) {
    piece_of_[block] = piece_of_turn[piece_of_[block]];
    blocks_[next[piece_of_[block]]++] = block;
  }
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
