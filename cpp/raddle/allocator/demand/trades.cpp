#include "raddle/allocator/demand/trades.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <tuple>

namespace raddle::allocation {
namespace {

using Moves = std::vector<BlockShares::Move>;

Moves one_for_one(WorkerIndex worker, NodeId node, std::span<const BlockId> offered,
                  const ReplicaIndex& replicas, const BlockShares& shares) {
  Moves moves;
  auto next = offered.begin();
  for (const BlockId own : shares.of(worker)) {
    if (next == offered.end()) break;
    if (replicas.on_node(own, node)) continue;
    moves.emplace_back(*next, worker);
    moves.emplace_back(own, shares.worker_of()[*next++]);
  }
  return moves;
}

/// One worker's trades of pieces.
class Trader {
 public:
  Trader(WorkerIndex worker, NodeId node, const ReplicaIndex& replicas, const BlockShares& shares,
         std::int64_t limit)
      : worker_(worker),
        node_(node),
        replicas_(replicas),
        pieces_(replicas.blocks().pieces()),
        shares_(shares),
        limit_(limit) {}

  Moves run(std::span<const BlockId> offered) {
    auto wanted = lots_of(offered);
    std::ranges::stable_sort(wanted, std::greater(), &Lot::local);
    const auto own = lots_of(shares_.of(worker_));
    planned_load_ = load_of(worker_);
    // What the node has none of is given first, and then what it has only a part of.
    for (const bool parts : {false, true}) {
      for (const Lot& lot : own) {
        if (parts ? lot.local > 0 && lot.local < lot.length : lot.local == 0) spare_.insert(lot);
      }
      std::erase_if(wanted, [&](const Lot& lot) { return trade({&lot, 1}); });
      trade_in_bundles(wanted);
    }
    return std::move(moves_);
  }

 private:
  /// A piece, as it stands to the node. Among pieces of one weight, the least local sorts last.
  struct Lot {
    std::int64_t weight;
    std::int64_t length;
    std::int64_t local;
    PieceId piece;
    WorkerIndex owner;

    bool operator<(const Lot& other) const {
      return std::tuple(weight, -local, piece) < std::tuple(other.weight, -other.local, other.piece);
    }
  };

  /// The pieces of these blocks. An earlier release may have split a file, which then stays as it is.
  [[nodiscard]] std::vector<Lot> lots_of(std::span<const BlockId> blocks) const {
    std::set<PieceId> seen;
    std::vector<Lot> lots;
    for (const BlockId first : blocks) {
      const PieceId piece = pieces_.piece_of(first);
      if (!seen.insert(piece).second) continue;
      Lot lot{std::min(pieces_.weight(piece), limit_), 0, 0, piece, shares_.worker_of()[first]};
      bool is_whole = true;
      for (const BlockId block : pieces_.blocks_of(piece)) {
        lot.length += replicas_.blocks().length(block);
        lot.local += replicas_.bytes_on(block, node_);
        is_whole = is_whole && shares_.worker_of()[block] == lot.owner;
      }
      if (is_whole) lots.push_back(lot);
    }
    return lots;
  }

  /// A worker with more than the limit has one huge piece, and is just full.
  std::int64_t& load_of(WorkerIndex worker) {
    const auto [entry, is_new] = loads_.try_emplace(worker, 0);
    if (!is_new) return entry->second;
    for (const BlockId block : shares_.of(worker))
      entry->second += replicas_.blocks().length(block) + kOpeningWeight;
    return entry->second = std::min(entry->second, limit_);
  }

  /// Pieces that are each too light to be traded may do together, if one worker has them.
  void trade_in_bundles(std::vector<Lot>& wanted) {
    std::map<WorkerIndex, std::vector<Lot>> by_owner;
    for (const Lot& lot : wanted) by_owner[lot.owner].push_back(lot);
    std::erase_if(by_owner,
                  [&](const auto& entry) { return entry.second.size() < 2 || !trade(entry.second); });
    std::erase_if(wanted, [&](const Lot& lot) { return by_owner.contains(lot.owner); });
  }

  /// Takes one worker's lots if it can pay for them with a gain.
  bool trade(std::span<const Lot> taken) {
    std::int64_t weight = 0;
    std::int64_t gain = 0;
    for (const Lot& lot : taken) {
      weight += lot.weight;
      gain += lot.local;
    }
    auto& own_load = load_of(worker_);
    auto& their_load = load_of(taken.front().owner);
    const auto least = std::max<std::int64_t>(weight - (limit_ - own_load), weight >= their_load ? 1 : 0);
    const auto given = payment(least, weight + own_load - planned_load_, weight + (limit_ - their_load));
    if (!given) return false;
    for (const Lot& lot : *given) {
      weight -= lot.weight;
      gain -= lot.local;
    }
    if (gain <= 0) return false;

    own_load += weight;
    their_load -= weight;
    for (const Lot& lot : taken) move(lot, worker_);
    for (const Lot& lot : *given) {
      move(lot, taken.front().owner);
      spare_.erase(lot);
    }
    return true;
  }

  /// Spare lots that weigh from `least` to `most` together, and about `fair`.
  [[nodiscard]] std::optional<std::vector<Lot>> payment(std::int64_t least, std::int64_t fair,
                                                        std::int64_t most) const {
    const auto above = [&](std::int64_t weight) { return spare_.upper_bound({weight, 0, -1, 0, 0}); };
    std::vector<Lot> lots;
    std::int64_t sum = 0;
    const auto aim = std::min(std::max(fair, least), most);
    for (auto end = above(aim); end != spare_.begin();) {
      lots.push_back(*--end);
      sum += end->weight;
      if (end->weight > aim - sum) end = above(aim - sum);
    }
    if (sum >= least) return lots;
    // The heaviest that fit have fallen short, so it takes one that is heavier than was aimed at.
    const auto heavier = above(aim);
    if (heavier != spare_.end() && heavier->weight <= most)
      return std::vector{*std::prev(above(heavier->weight))};
    for (auto extra = above(least - sum - 1); extra != spare_.end() && sum + extra->weight <= most; ++extra) {
      if (std::ranges::count(lots, extra->piece, &Lot::piece) > 0) continue;
      lots.push_back(*extra);
      return lots;
    }
    return std::nullopt;
  }

  void move(const Lot& lot, WorkerIndex to) {
    for (const BlockId block : pieces_.blocks_of(lot.piece)) moves_.emplace_back(block, to);
  }

  WorkerIndex worker_;
  NodeId node_;
  const ReplicaIndex& replicas_;
  const Pieces& pieces_;
  const BlockShares& shares_;
  std::int64_t limit_;

  std::int64_t planned_load_ = 0;
  std::map<WorkerIndex, std::int64_t> loads_;
  std::set<Lot> spare_;  // What the worker would give away.
  Moves moves_;
};

}  // namespace

Moves trades_for(WorkerIndex worker, NodeId node, std::span<const BlockId> offered,
                 const ReplicaIndex& replicas, BlockShares& shares, std::int32_t workers) {
  if (replicas.blocks().count_alike()) return one_for_one(worker, node, offered, replicas, shares);
  if (offered.empty()) return {};
  return Trader(worker, node, replicas, shares, shares.limit(replicas.blocks().pieces(), workers))
      .run(offered);
}

}  // namespace raddle::allocation
