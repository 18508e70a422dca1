#include "raddle/placement/slices.hpp"

#include <algorithm>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <queue>
#include <span>
#include <utility>
#include <vector>

#include "raddle/base/random.hpp"
#include "raddle/placement/byte_shares.hpp"

namespace raddle {
namespace {

/// Some of the pieces, as blocks of their own.
struct Slice {
  std::vector<PieceId> pieces;  ///< From the heaviest. The slice's blocks are theirs, in this order.
  std::shared_ptr<const Blocks> blocks;
};

/// Runs of pieces are dealt to the slices in rounds, so that all weigh alike. Each round begins at a slice
/// that is drawn, or else data that repeats its hosts in a cycle could give a slice only some of the hosts.
std::vector<PieceId> pieces_in_slice(const Pieces& pieces, std::int32_t slice, std::int32_t slices) {
  constexpr std::int32_t kRun = 8;  // Neighbours are usually near in memory.
  Random random(1);
  std::vector<PieceId> chosen;
  for (PieceId round = 0; round < pieces.size(); round += kRun * slices) {
    const PieceId first = round + (slice + random.below(slices)) % slices * kRun;
    for (PieceId piece = first; piece < std::min(first + kRun, pieces.size()); ++piece)
      chosen.push_back(piece);
  }
  return chosen;
}

Slice slice_of(const Blocks& blocks, std::vector<PieceId> chosen) {
  const Pieces& pieces = blocks.pieces();
  const bool has_whole_files = pieces.size() < blocks.size();
  GrowingColumn<std::int64_t> starts;
  GrowingColumn<std::int32_t> replicas;
  GrowingColumn<std::int64_t> lengths;
  GrowingColumn<std::int64_t> held;
  GrowingColumn<std::int32_t> whole_file;
  starts.push_back(0);
  for (std::int32_t at = 0; at < std::ssize(chosen); ++at) {
    for (const BlockId block : pieces.blocks_of(chosen[at])) {
      const auto locations = blocks.replicas_of(block);
      replicas.append(locations);
      starts.push_back(static_cast<std::int64_t>(replicas.size()));
      if (blocks.total_bytes()) lengths.push_back(blocks.length(block));
      if (has_whole_files) whole_file.push_back(at);
      for (std::size_t replica = 0; blocks.has_parts() && replica < locations.size(); ++replica)
        held.push_back(blocks.held(block, replica));
    }
  }
  return {std::move(chosen),
          std::make_shared<Blocks>(blocks.locations(), starts.finish(), replicas.finish(),
                                   Contents{lengths.finish(), held.finish(), whole_file.finish()})};
}

/// Keeps the workers' shares even over all slices so far. Each slice is even in itself, but its odd pieces
/// tend to go to the same workers every time.
class Leveller {
 public:
  Leveller(const Pieces& pieces, std::span<const NodeId> node_of, std::int32_t nodes)
      : pieces_(pieces), node_of_(node_of), load_(node_of.size()), workers_on_(nodes) {
    for (std::int32_t worker = 0; worker < std::ssize(node_of); ++worker) {
      if (node_of[worker] != kNoNode) workers_on_[node_of[worker]].push_back(worker);
    }
  }

  /// Changes `worker_of`, which is by the slice's blocks, until nobody has over the mean plus the heaviest
  /// piece.
  void level(const Slice& slice, const ReplicaIndex& locality, std::span<std::int32_t> worker_of) {
    for_each_piece(slice, [&](const Lot& lot) { load_[worker_of[lot.first]] += lot.weight; });
    most_ = std::reduce(load_.begin(), load_.end()) / std::ssize(load_) + pieces_.weight(0);
    tried_on_.assign(workers_on_.size(), 0);
    lightest_ = {};
    for (std::int32_t worker = 0; worker < std::ssize(load_); ++worker)
      lightest_.emplace(load_[worker], worker);

    for (const bool may_lose : {false, true}) {
      for_each_piece(slice, [&](const Lot& lot) {
        const auto from = worker_of[lot.first];
        if (load_[from] <= most_) return;
        const auto had = bytes_for(from, lot, locality);
        auto to = holder_with_room(lot, locality);
        if (to < 0) to = lightest();
        if (!may_lose && bytes_for(to, lot, locality) < had) return;
        load_[from] -= lot.weight;
        load_[to] += lot.weight;
        std::ranges::fill(worker_of.subspan(lot.first, lot.count), to);
      });
    }
  }

 private:
  /// A piece, as a range of the slice's blocks.
  struct Lot {
    BlockId first;
    std::int32_t count;
    std::int64_t weight;
  };
  using Load = std::pair<std::int64_t, std::int32_t>;

  template <typename Visit>
  void for_each_piece(const Slice& slice, const Visit& visit) const {
    BlockId first = 0;
    for (const PieceId piece : slice.pieces) {
      const auto count = static_cast<std::int32_t>(pieces_.blocks_of(piece).size());
      visit(Lot{std::exchange(first, first + count), count, pieces_.weight(piece)});
    }
  }

  [[nodiscard]] std::int64_t bytes_for(std::int32_t worker, const Lot& lot,
                                       const ReplicaIndex& locality) const {
    std::int64_t bytes = 0;
    for (BlockId block = lot.first; node_of_[worker] != kNoNode && block < lot.first + lot.count; ++block)
      bytes += locality.bytes_on(block, node_of_[worker]);
    return bytes;
  }

  /// A worker on a node that has the first block, or -1. One that had no room is not asked again.
  std::int32_t holder_with_room(const Lot& lot, const ReplicaIndex& locality) {
    for (const NodeId node : locality.nodes_of(lot.first)) {
      const auto& workers = workers_on_[node];
      for (auto& at = tried_on_[node]; at < workers.size(); ++at) {
        if (load_[workers[at]] + lot.weight <= most_) return workers[at];
      }
    }
    return -1;
  }

  /// A worker with no more than the mean, who therefore has room for any piece.
  std::int32_t lightest() {
    while (true) {
      const auto [listed, worker] = lightest_.top();
      if (listed == load_[worker]) return worker;
      lightest_.pop();
      lightest_.emplace(load_[worker], worker);
    }
  }

  const Pieces& pieces_;
  std::span<const NodeId> node_of_;
  std::vector<std::int64_t> load_;
  std::vector<std::vector<std::int32_t>> workers_on_;

  // Of the slice being levelled.
  std::int64_t most_ = 0;
  std::vector<std::size_t> tried_on_;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> lightest_;
};

/// What the nodes hold, summed over the slices, in blocks or in bytes.
struct Stock {
  std::vector<std::int64_t> on_node;
  std::int64_t reachable = 0;  ///< On a node that has a worker or could get one.
};

void take_stock(const ReplicaIndex& locality, const Freedom& freedom, Stock& blocks, Stock& bytes) {
  for (BlockId block = 0; block < locality.block_count(); ++block) {
    std::int64_t most = -1;
    for (const NodeId node : locality.nodes_of(block)) {
      if (freedom.fixed[node] == 0 && freedom.on_node[node] == 0) continue;
      const auto held = locality.bytes_on_holder(block, node);
      ++blocks.on_node[node];
      bytes.on_node[node] += held;
      most = std::max(most, held);
    }
    blocks.reachable += most < 0 ? 0 : 1;
    bytes.reachable += std::max<std::int64_t>(most, 0);
  }
}

/// No more is node-local than if the workers had the nodes with most, and each served up to `share`.
std::int64_t most_served(const Stock& stock, const Freedom& freedom, std::int64_t share) {
  std::int64_t served = 0;
  const auto serve = [&](std::int64_t amount) { served = std::min(served + amount, stock.reachable); };
  std::vector<std::int64_t> offers;
  for (NodeId node = 0; node < std::ssize(stock.on_node); ++node) {
    auto rest = stock.on_node[node];
    for (auto worker = -freedom.fixed[node]; worker < freedom.on_node[node] && rest > 0;
         ++worker, rest -= share) {
      if (worker < 0) {
        serve(std::min(rest, share));
      } else {
        offers.push_back(std::min(rest, share));
      }
    }
  }
  std::ranges::sort(offers, std::greater());
  offers.resize(std::min<std::size_t>(offers.size(), freedom.workers));
  std::ranges::for_each(offers, serve);
  return served;
}

/// By block, one of the plan's workers. With many pieces for each, dealing beats a search, which fills one
/// worker after another and leaves the last ones short.
std::vector<std::int32_t> shared_out(const Cluster& cluster, const ReplicaIndex& locality,
                                     const Resources& size, std::span<const NodeId> node_of,
                                     const Checkpoint& checkpoint) {
  const auto workers = static_cast<std::int32_t>(node_of.size());
  Effort effort(checkpoint);
  if (!locality.blocks().count_alike())
    return ByteShares(cluster, locality, workers, effort).assign(node_of).worker_of;

  // The workers stay where they are. Those that did not fit come last, and get no node.
  PlanRequest same{.count = workers, .size = size, .locality = &locality};
  same.running.assign(node_of.begin(), std::ranges::find(node_of, kNoNode));
  same.ruled_out.push_back(
      {NodeSet::where(cluster.size(), [](NodeId) { return true; }), {ReasonKind::kExcluded, ""}});
  return place(cluster, same, checkpoint).worker_of;
}

}  // namespace

std::int32_t slices_for(const Blocks& blocks, std::int32_t workers) {
  constexpr std::int64_t kUsualSlice = 4'000'000;
  constexpr std::int64_t kBlocksForWorker = 50;  // With fewer in a slice, its odd pieces cost locality.
  const auto slice = std::clamp(kBlocksForWorker * workers, kUsualSlice, 2 * kUsualSlice);
  if (blocks.size() <= slice || blocks.count_alike() || workers <= 0) return 1;
  if (blocks.pieces().weight(0) > blocks.pieces().limit_for(workers).mean / 20) return 1;
  return static_cast<std::int32_t>((blocks.size() + slice - 1) / slice);
}

SlicedPlan place_in_slices(const Cluster& cluster, PlanRequest request, const Blocks& blocks,
                           std::int32_t slices, const Checkpoint& checkpoint) {
  const Pieces& pieces = blocks.pieces();
  SlicedPlan whole;
  std::optional<Leveller> leveller;
  Stock in_blocks{std::vector<std::int64_t>(cluster.size())};
  Stock in_bytes = in_blocks;
  for (std::int32_t number = 0; number < slices; ++number) {
    const Slice slice = slice_of(blocks, pieces_in_slice(pieces, number, slices));
    const ReplicaIndex locality(slice.blocks, cluster);
    std::vector<std::int32_t> worker_of;
    if (number == 0) {
      request.locality = &locality;
      whole.plan = place(cluster, request, checkpoint);
      worker_of = std::exchange(whole.plan.worker_of, std::vector<std::int32_t>(blocks.size()));
      whole.plan.reach = {};
      std::erase(whole.plan.explanation.notes, unmatched_blocks_note(locality.unmatched_blocks()));
      leveller.emplace(pieces, whole.plan.node_of, cluster.size());
    } else {
      worker_of = shared_out(cluster, locality, request.size, whole.plan.node_of, checkpoint);
    }
    leveller->level(slice, locality, worker_of);

    BlockId in_slice = 0;
    for (const PieceId piece : slice.pieces) {
      for (const BlockId block : pieces.blocks_of(piece)) {
        const NodeId node = whole.plan.node_of[whole.plan.worker_of[block] = worker_of[in_slice]];
        if (node != kNoNode) whole.plan.reach += locality.reach(in_slice, node);
        ++in_slice;
      }
    }
    whole.figures.unmatched_blocks += locality.unmatched_blocks();
    take_stock(locality, whole.plan.freedom, in_blocks, in_bytes);
  }

  if (whole.figures.unmatched_blocks > 0)
    whole.plan.explanation.notes.push_back(unmatched_blocks_note(whole.figures.unmatched_blocks));
  const auto most = pieces.limit_for(request.count).most;
  whole.figures.most_local_blocks = most_served(in_blocks, whole.plan.freedom, most / kOpeningWeight);
  whole.figures.most_local_bytes = most_served(in_bytes, whole.plan.freedom, most);
  return whole;
}

}  // namespace raddle
