#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace raddle {

using BlockId = std::int32_t;
using PieceId = std::int32_t;

/// What a block weighs beyond its length, in bytes: the cost of opening it.
inline constexpr std::int64_t kOpeningWeight = 1 << 20;

/// How much each of some workers may be given.
struct ShareLimit {
  std::int64_t mean = 0;  ///< Of the workers that have no piece heavier than a mean share.
  std::int64_t even = 0;  ///< 1.05 times the mean, or the mean plus the heaviest piece if that is less.
  std::int64_t most = 0;  ///< No less than `even`. A piece that weighs more has a worker to itself.
};

/// The units in which blocks are shared out: a file that must stay whole, or else one block. They are
/// numbered from the heaviest.
class Pieces {
 public:
  Pieces() = default;

  /// Both are by block, and `whole_file` may be empty. Blocks with the same number there are one piece,
  /// unless it is negative.
  Pieces(std::span<const std::int64_t> lengths, std::span<const std::int32_t> whole_file);

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(weights_.size()); }
  [[nodiscard]] std::int64_t weight(PieceId piece) const { return weights_[piece]; }
  [[nodiscard]] PieceId piece_of(BlockId block) const { return piece_of_[block]; }
  [[nodiscard]] std::span<const BlockId> blocks_of(PieceId piece) const {
    if (starts_.empty()) return std::span(blocks_).subspan(piece, 1);
    return std::span(blocks_).subspan(starts_[piece], starts_[piece + 1] - starts_[piece]);
  }

  /// Whatever was done with the pieces before it, within `most`, each piece fits on some worker. So `most`
  /// is at most the mean plus the heaviest piece, and is `even` if no piece is over a twentieth of the mean.
  [[nodiscard]] ShareLimit limit_for(std::int32_t workers) const;

 private:
  void gather_files(std::span<const std::int64_t> lengths, std::span<const std::int32_t> whole_file);

  std::vector<std::int64_t> weights_;
  std::vector<PieceId> piece_of_;
  std::vector<std::int32_t> starts_;  // By piece, where its blocks begin. Empty if no file is kept whole.
  std::vector<BlockId> blocks_;
};

}  // namespace raddle
