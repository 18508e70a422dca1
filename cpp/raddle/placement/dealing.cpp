#include "raddle/placement/dealing.hpp"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

namespace raddle {
namespace {

constexpr std::int32_t kLoose = Packing::kLoose;
constexpr std::int64_t kStepsPerDeal = 20;

/// Finds which of some workers has the least load. It notices a load that has risen, but one that has fallen
/// must be added again.
class Lightest {
 public:
  void add(std::int32_t worker, std::int64_t load) { heap_.emplace(load, worker); }

  /// kLoose if there is none.
  template <typename Load>
  std::int32_t find(Load load_of) {
    while (!heap_.empty()) {
      const auto [load, worker] = heap_.top();
      if (load_of(worker) == load) return worker;
      heap_.pop();
      add(worker, load_of(worker));
    }
    return kLoose;
  }

 private:
  using Entry = std::pair<std::int64_t, std::int32_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> heap_;
};

/// Goes through the pieces from the heaviest. The limit leaves each one room beside those before it.
class Dealer {
 public:
  Dealer(Packing& packing, const Cluster& cluster, const ReplicaIndex& locality, Effort& effort)
      : packing_(packing),
        cluster_(cluster),
        locality_(locality),
        effort_(effort),
        roomiest_(cluster.size()),
        in_rack_(cluster.rack_count()),
        settled_(packing.worker_count()) {
    for (NodeId node = 0; node < cluster.size(); ++node) look_at(node);
    for (std::int32_t worker = 0; worker < packing.worker_count(); ++worker) {
      enlist(worker);
      least_settled_.add(worker, 0);
    }
  }

  void run(std::int32_t count) {
    for (PieceId piece = 0; piece < count; ++piece) {
      if (packing_.worker_of(piece) == kLoose) {
        effort_.spend(kStepsPerDeal);
        const auto worker = worker_for(piece);
        packing_.give(piece, worker);
        packing_.commit();
        if (packing_.node_of(worker) != kNoNode) look_at(packing_.node_of(worker));
      }
      settled_[packing_.worker_of(piece)] += packing_.weight(piece);
    }
    packing_.commit();
  }

 private:
  struct Roomiest {
    std::int64_t room = 0;
    std::int32_t worker = kLoose;
  };

  void look_at(NodeId node) {
    const auto worker = packing_.roomiest_on(node);
    if (worker != kLoose) roomiest_[node] = {packing_.room(worker), worker};
  }

  void enlist(std::int32_t worker) {
    anywhere_.add(worker, packing_.load(worker));
    if (const NodeId node = packing_.node_of(worker); node != kNoNode)
      in_rack_[cluster_.rack_of(node)].add(worker, packing_.load(worker));
  }

  std::int32_t worker_for(PieceId piece) {
    const auto weight = packing_.weight(piece);
    Roomiest nearest{.room = weight - 1};
    std::int64_t most = 0;
    for (const auto& [amount, node] : packing_.holdings().of(piece)) {
      if (amount < most) break;
      // The roomiest of many workers is that of a sample, so another look may find a better one.
      if (roomiest_[node].room < weight && roomiest_[node].worker != kLoose) look_at(node);
      const Roomiest here = roomiest_[node];
      most = here.room >= weight ? amount : most;
      nearest = here.room > nearest.room ? here : nearest;
    }
    if (nearest.worker != kLoose) return nearest.worker;

    // A rack is not worth a share that is less even than it need be.
    const auto in_rack = lightest_in_racks_of(piece);
    if (in_rack != kLoose && packing_.load(in_rack) + weight <= packing_.limit().even) return in_rack;
    const auto lightest = lightest_of(anywhere_);
    if (packing_.room(lightest) < weight) return make_room(piece, lightest);
    return in_rack != kLoose && packing_.load(in_rack) == packing_.load(lightest) ? in_rack : lightest;
  }

  std::int32_t lightest_of(Lightest& workers) const {
    return workers.find([&](std::int32_t worker) { return packing_.load(worker); });
  }

  std::int32_t lightest_in_racks_of(PieceId piece) {
    auto best = kLoose;
    const auto try_rack = [&](RackId rack) {
      const auto worker = lightest_of(in_rack_[rack]);
      if (worker != kLoose && (best == kLoose || packing_.load(worker) < packing_.load(best))) best = worker;
    };
    const auto holders = packing_.holdings().of(piece);
    for (const auto& [amount, node] : holders) {
      if (amount == holders.front().amount) try_rack(cluster_.rack_of(node));
    }
    if (locality_.has_strays())
      locality_.for_each_rack(packing_.holdings().pieces().blocks_of(piece).front(), try_rack);
    return best;
  }

  /// Frees a worker of enough lighter pieces, those that gain the least there first, and returns it.
  std::int32_t make_room(PieceId piece, std::int32_t lightest) {
    const bool will_do = settled_[lightest] + packing_.weight(piece) <= packing_.limit().most;
    const auto worker = will_do ? lightest : least_settled_.find([&](auto each) { return settled_[each]; });
    std::vector<std::pair<double, PieceId>> lighter;
    for (const PieceId other : packing_.pieces_of(worker)) {
      const auto density =
          static_cast<double>(packing_.local_of(other)) / static_cast<double>(packing_.weight(other));
      if (other > piece) lighter.emplace_back(density, other);
    }
    std::ranges::sort(lighter);
    effort_.spend(std::ssize(packing_.pieces_of(worker)));
    for (const auto& [_, other] : lighter) {
      if (packing_.room(worker) >= packing_.weight(piece)) break;
      packing_.give(other, kLoose);
    }
    enlist(worker);
    return worker;
  }

  Packing& packing_;
  const Cluster& cluster_;
  const ReplicaIndex& locality_;
  Effort& effort_;
  std::vector<Roomiest> roomiest_;  // By node. It spares asking the packing for each holder of each piece.
  Lightest anywhere_;
  std::vector<Lightest> in_rack_;
  std::vector<std::int64_t> settled_;  // By worker, the weight of the pieces that have had their turn.
  Lightest least_settled_;
};

/// One of the worker's pieces that could be traded for `piece` to leave the two workers more alike, and as
/// near. Or -1.
PieceId counterweight(const Packing& packing, std::int32_t worker, PieceId piece) {
  constexpr std::size_t kCompared = 32;
  const auto heavy = packing.worker_of(piece);
  const auto others = packing.pieces_of(worker);
  for (const PieceId other : others.first(std::min(others.size(), kCompared))) {
    const auto shift = packing.weight(piece) - packing.weight(other);
    if (shift > 0 && packing.load(worker) + shift < packing.load(heavy) && packing.local_of(other) > 0 &&
        packing.holdings().amount(other, packing.node_of(heavy)) >= packing.local_of(other)) {
      return other;
    }
  }
  return -1;
}

/// Returns whether the piece has moved.
bool pass_to_lighter(Packing& packing, PieceId piece) {
  const auto heavy = packing.worker_of(piece);
  auto light = heavy;
  for (const auto& [amount, node] : packing.holdings().of(piece)) {
    if (amount < packing.local_of(piece)) break;
    const auto worker = packing.roomiest_on(node);
    if (worker != kLoose && packing.load(worker) < packing.load(light)) light = worker;
  }
  if (light == heavy) return false;
  if (packing.load(light) + packing.weight(piece) >= packing.load(heavy)) {
    const PieceId other =
        packing.load(heavy) > packing.limit().even ? counterweight(packing, light, piece) : -1;
    if (other < 0) return false;
    packing.give(other, heavy);
  }
  packing.give(piece, light);
  return true;
}

}  // namespace

std::vector<std::int32_t> deal_evenly(const Blocks& blocks, std::int32_t workers) {
  std::vector<std::int32_t> worker_of(blocks.size());
  if (blocks.count_alike()) {
    for (BlockId block = 0; block < blocks.size(); ++block) worker_of[block] = block % workers;
    return worker_of;
  }
  std::vector<std::int64_t> load(workers);
  Lightest lightest;
  for (std::int32_t worker = 0; worker < workers; ++worker) lightest.add(worker, 0);
  for (PieceId piece = 0; piece < blocks.pieces().size(); ++piece) {
    const auto worker = lightest.find([&](std::int32_t each) { return load[each]; });
    load[worker] += blocks.pieces().weight(piece);
    for (const BlockId block : blocks.pieces().blocks_of(piece)) worker_of[block] = worker;
  }
  return worker_of;
}

void deal_the_rest(Packing& packing, std::int32_t count, const Cluster& cluster, const ReplicaIndex& locality,
                   Effort& effort) {
  Dealer(packing, cluster, locality, effort).run(count);
}

void even_out(Packing& packing, Effort& effort) {
  constexpr std::int32_t kPasses = 3;
  bool has_moved = true;
  for (std::int32_t pass = 0; pass < kPasses && std::exchange(has_moved, false); ++pass) {
    // A later pass is only for the workers whose shares are not yet even.
    const auto too_much = pass == 0 ? packing.limit().mean : packing.limit().even;
    for (PieceId piece = 0; piece < packing.piece_count(); ++piece) {
      if (packing.load(packing.worker_of(piece)) > too_much && pass_to_lighter(packing, piece))
        has_moved = true;
    }
    effort.spend(packing.piece_count());
    packing.commit();
  }
}

}  // namespace raddle
