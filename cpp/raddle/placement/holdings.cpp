#include "raddle/placement/holdings.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <ranges>
#include <utility>

namespace raddle {

Holdings::Holdings(const ReplicaIndex& index, Unit unit, std::int32_t workers)
    : pieces_(&index.blocks().pieces()),
      limit_(pieces_->limit_for(workers)),
      nodes_(index.replicas().items_of.size()) {
  piece_starts_.reserve(pieces_->size() + 1);
  by_piece_.reserve(index.replicas().bins_of.entry_count());
  std::vector<std::int64_t> last_entry(nodes_, -1);
  for (PieceId piece = 0; piece < pieces_->size(); ++piece) {
    // Pieces take the blocks out of order. Asked for together, their rows do not wait for memory in turn.
    constexpr PieceId kBatch = 32;
    for (PieceId next = piece; piece % kBatch == 0 && next < std::min(piece + kBatch, pieces_->size());
         ++next)
      index.replicas().bins_of.prefetch(pieces_->blocks_of(next).front());

    const auto start = piece_starts_.back();
    const auto blocks = pieces_->blocks_of(piece);
    if (blocks.size() == 1 && !index.blocks().has_parts()) {  // Its holders are distinct, and have all of it.
      const auto amount = unit == Unit::kBlocks ? 1 : pieces_->weight(piece) - kOpeningWeight;
      for (const NodeId node : index.nodes_of(blocks.front())) {
        if (amount > 0) by_piece_.emplace_back() = {amount, node};
      }
      piece_starts_.push_back(entry_count());
      continue;
    }
    for (const BlockId block : blocks) {
      for (const NodeId node : index.nodes_of(block)) {
        const auto amount = unit == Unit::kBlocks ? 1 : index.bytes_on_holder(block, node);
        if (amount == 0) continue;
        if (last_entry[node] < start) {
          last_entry[node] = entry_count();
          by_piece_.push_back({0, node});
        }
        by_piece_[last_entry[node]].amount += amount;
      }
    }
    if (const auto row = std::span(by_piece_).subspan(start);
        !std::ranges::is_sorted(row, std::greater(), &Holding::amount)) {
      std::ranges::sort(row, {}, [](const Holding& each) { return std::pair(-each.amount, each.id); });
    }
    piece_starts_.push_back(entry_count());
  }
}

void Holdings::index_by_node() {
  if (!node_starts_.empty()) return;
  node_starts_.resize(nodes_ + 1);
  for (const Holding& holding : by_piece_) ++node_starts_[holding.id + 1];
  std::partial_sum(node_starts_.begin(), node_starts_.end(), node_starts_.begin());

  const auto density = [&](const Holding& holding) {
    return static_cast<double>(holding.amount) / static_cast<double>(weight(holding.id));
  };
  // Heavier blocks are denser, so rows are out of order only where nodes have parts of pieces.
  struct Row {
    std::int64_t next;
    double last_density = std::numeric_limits<double>::max();
    bool is_sorted = true;
  };
  std::vector<Row> rows;
  for (NodeId node = 0; node < nodes_; ++node) rows.push_back({node_starts_[node]});
  by_node_.resize(by_piece_.size());
  for (PieceId piece = 0; piece < pieces_->size(); ++piece) {
    for (const auto& [amount, node] : of(piece)) {
      Row& row = rows[node];
      const double now = density(by_node_[row.next++] = {amount, piece});
      row.is_sorted = std::exchange(row.last_density, now) >= now && row.is_sorted;
    }
  }
  std::vector<std::pair<double, Holding>> keyed;
  for (NodeId node = 0; node < nodes_; ++node) {
    if (rows[node].is_sorted) continue;
    keyed.clear();
    for (const Holding& holding : on(node)) keyed.emplace_back(density(holding), holding);
    std::ranges::stable_sort(keyed, std::greater(), &std::pair<double, Holding>::first);
    std::ranges::copy(keyed | std::views::values, by_node_.begin() + node_starts_[node]);
  }
}

}  // namespace raddle
