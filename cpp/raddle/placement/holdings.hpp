#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "raddle/placement/replica_index.hpp"

namespace raddle {

/// How much of each piece each node has, and what the pieces weigh among so many workers.
class Holdings {
 public:
  enum class Unit : std::uint8_t { kBytes, kBlocks };

  struct Holding {
    std::int64_t amount;  ///< Above 0.
    std::int32_t id;      ///< The node in a piece's row, and the piece in a node's.
  };

  /// The blocks must not count alike. They must outlive it, but the index need not.
  Holdings(const ReplicaIndex& index, Unit unit, std::int32_t workers);

  [[nodiscard]] const Pieces& pieces() const { return *pieces_; }
  [[nodiscard]] const ShareLimit& limit() const { return limit_; }

  /// A piece that is heavier than the limit counts as just filling it.
  [[nodiscard]] std::int64_t weight(PieceId piece) const {
    return std::min(pieces_->weight(piece), limit_.most);
  }

  [[nodiscard]] std::int64_t entry_count() const { return std::ssize(by_piece_); }

  /// The node that has the most comes first.
  [[nodiscard]] std::span<const Holding> of(PieceId piece) const {
    return std::span(by_piece_).subspan(piece_starts_[piece],
                                        piece_starts_[piece + 1] - piece_starts_[piece]);
  }

  /// Makes the rows of `on`, unless it has before. Only searches and bounds need them.
  void index_by_node();

  /// The piece of which it has the most, for the piece's weight, comes first.
  [[nodiscard]] std::span<const Holding> on(NodeId node) const {
    return std::span(by_node_).subspan(node_starts_[node], node_starts_[node + 1] - node_starts_[node]);
  }

  /// 0 for kNoNode.
  [[nodiscard]] std::int64_t amount(PieceId piece, NodeId node) const {
    for (const Holding& holding : of(piece)) {
      if (holding.id == node) return holding.amount;
    }
    return 0;
  }

 private:
  const Pieces* pieces_;
  ShareLimit limit_;
  std::int32_t nodes_;
  std::vector<std::int64_t> piece_starts_{0};
  std::vector<Holding> by_piece_;
  std::vector<std::int64_t> node_starts_;
  std::vector<Holding> by_node_;
};

}  // namespace raddle
