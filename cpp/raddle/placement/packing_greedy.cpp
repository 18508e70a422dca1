#include <algorithm>
#include <tuple>

#include "raddle/placement/offers.hpp"
#include "raddle/placement/packing_search.hpp"

namespace raddle {
namespace {

/// Lazy greedy, as for blocks that count alike, but a worker takes only what is waiting for it.
class GreedyPacker {
 public:
  GreedyPacker(Packing& packing, Draft& draft, Effort& effort)
      : packing_(packing),
        draft_(draft),
        effort_(effort),
        full_(packing.limit().mean - packing.limit().mean / 10),
        offers_(draft) {
    for (NodeId node = 0; node < draft.cluster().size(); ++node) {
      untaken_.push_back(packing.holdings().on(node));
      for (auto left = draft.workers_on(node); left > 0; --left) packing_.relocate(placed_++, node);
    }
  }

  void run() {
    give_out_bulky_pieces();
    for (std::int32_t worker = 0; worker < placed_; ++worker) fill(worker);
    for (const NodeId node : draft_.candidates()) offer(node, full_);
    while (const auto best = offers_.take()) offer(best->node(), consider(best->node(), best->gain));
  }

 private:
  /// No two pieces of over half the limit share a worker, so each needs its own before lighter ones come.
  void give_out_bulky_pieces() {
    const auto half = packing_.limit().most / 2;
    packing_.keep_pieces_above(half);
    std::vector<PieceId> homeless;
    for (PieceId piece = 0; piece < packing_.piece_count() && packing_.weight(piece) > half; ++piece) {
      if (!give_to_a_holder(piece)) homeless.push_back(piece);
    }
    auto worker = packing_.worker_count() - 1;
    for (const PieceId piece : homeless) {
      while (packing_.load(worker) > 0) --worker;
      packing_.give(piece, worker);
    }
  }

  bool give_to_a_holder(PieceId piece) {
    const auto has_idle = [&](NodeId node) {
      const auto worker = packing_.roomiest_on(node);
      return worker != Packing::kLoose && packing_.load(worker) == 0;
    };
    NodeId best = kNoNode;
    std::tuple<std::int64_t, bool, std::int32_t, std::int64_t> best_rank;
    for (const auto& [amount, node] : packing_.holdings().of(piece)) {
      if (amount < std::get<0>(best_rank)) break;
      const std::tuple rank(amount, has_idle(node), -draft_.workers_on(node), packing_.waiting(node));
      if (rank <= best_rank || !(std::get<1>(rank) || draft_.can_add(node))) continue;
      best = node;
      best_rank = rank;
    }
    if (best == kNoNode) return false;
    if (!std::get<1>(best_rank)) {
      draft_.add(best);
      packing_.relocate(placed_++, best);
    }
    const auto workers = packing_.workers_on(best);
    packing_.give(piece, *std::find_if(workers.rbegin(), workers.rend(),
                                       [&](auto worker) { return packing_.load(worker) == 0; }));
    return true;
  }

  std::span<const Holdings::Holding> untaken_on(NodeId node) {
    auto& row = untaken_[node];
    while (!row.empty() && row.front().amount <= packing_.local_of(row.front().id)) row = row.subspan(1);
    return row;
  }

  void fill(std::int32_t worker) {
    packing_.fill(worker, untaken_on(packing_.node_of(worker)));
    packing_.commit();
  }

  [[nodiscard]] Offer offer_for(NodeId node, std::int64_t gain) const {
    return {std::min({gain, full_, packing_.waiting(node)}), -draft_.workers_on(node), packing_.waiting(node),
            -node};
  }

  void offer(NodeId node, std::int64_t gain) {
    effort_.spend(10);
    if (const Offer next = offer_for(node, gain); next.gain > 0 && draft_.room_on(node) > 0)
      offers_.push(next);
  }

  /// Places a worker on the node if that still leads, and returns the most that the next one there could
  /// gain.
  std::int64_t consider(NodeId node, std::int64_t last_gain) {
    if (!offers_.empty() && offer_for(node, last_gain) < offers_.top()) return last_gain;
    const auto gain = packing_.gain_from(untaken_on(node), packing_.room(placed_));
    // One that comes close to the next offer stands, which spares looking at most of them again.
    if (gain == 0 || (!offers_.empty() && gain + gain / 16 < offers_.top().gain)) return gain;
    packing_.relocate(placed_, node);
    fill(placed_++);
    draft_.add(node);
    for (const NodeId woken : offers_.wake(node)) offer(woken, full_);
    return gain;
  }

  Packing& packing_;
  Draft& draft_;
  Effort& effort_;
  std::int64_t full_;        // Offers that gain this much are equally good, so that workers are spread.
  std::int32_t placed_ = 0;  // The packing's first workers, which have a node.
  std::vector<std::span<const Holdings::Holding>> untaken_;  // By node, its row from the first that waits.
  Offers offers_;
};

}  // namespace

void pack_greedily(Packing& packing, Draft& draft, Effort& effort) {
  GreedyPacker(packing, draft, effort).run();
}

}  // namespace raddle
