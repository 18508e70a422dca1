// Give each block a value v between 0 and 1, and let any number of nodes serve it. Then
//
//   node-local blocks  <=  sum of (1 - v)  +  the most value that a placement's nodes serve, each alone
//
// because a block that is served once adds exactly 1 to the right, and one that is not adds no less than 0.
// The second term is easy: a node's workers take its most valuable blocks, each worker less than the last,
// and the best workers are chosen greedily under the tightest cap. So any values give a true bound.
// Subgradient steps lower it, by cheapening blocks that were served twice and raising those that nobody
// served.
//
// Pieces of different weights are bounded in the same way. A piece's price is (1 - v) times the most that any
// node has of it, a node earns what it has less the price, and its workers take what earns the most for its
// weight. They may take a part of a piece, which only raises the bound.

#include "raddle/placement/bound.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <utility>

#include "raddle/placement/parallel.hpp"

namespace raddle {
namespace {

// Values are summed as multiples of 1/kWhole, so that no sum is rounded.
constexpr std::int64_t kWhole = 1 << 20;

// Above any true bound. Sums stop there, because every node may count the same huge piece.
constexpr std::int64_t kMoreThanAny = std::int64_t{1} << 62U;

constexpr std::int64_t kBoundSteps = 10'000'000;
constexpr std::int64_t kFewestRounds = 60;
constexpr std::int64_t kMostRounds = 450;
constexpr float kMomentum = 0.7F;
constexpr double kLongestStep = 1e30;

/// What one more worker on a node would serve.
struct Bid {
  std::int64_t value;
  NodeId node;
};

/// By node, the workers of the best offers that the caps allow. Adds their value to `total`.
std::vector<std::int32_t> take_best(std::vector<Bid> offers, const Cluster& cluster, const Freedom& freedom,
                                    std::int64_t& total) {
  std::ranges::stable_sort(offers, std::greater(), &Bid::value);
  // Greed is exact under one cap, but not under two that cross. Each alone gives a bound.
  const auto take_under = [&](std::optional<Cap> cap) {
    std::vector<std::int32_t> taken(cluster.size());
    auto earned = total;
    auto workers = freedom.workers;
    for (const auto& [value, node] : offers) {
      if (workers == 0) break;
      if (cap && cap->most_on(node) == 0) continue;
      if (cap) cap->take(node);
      --workers;
      ++taken[node];
      earned = std::min(earned + value, kMoreThanAny);
    }
    return std::pair(earned, std::move(taken));
  };
  auto least = freedom.caps.empty() ? take_under(std::nullopt) : take_under(freedom.caps.front());
  for (const Cap& cap : std::span(freedom.caps).subspan(freedom.caps.empty() ? 0 : 1))
    least = std::min(least, take_under(cap));
  total = least.first;
  return std::move(least.second);
}

/// How many more workers on the node would have a block of its own to serve.
std::int32_t useful_workers(NodeId node, const ReplicaIndex& locality, const Freedom& freedom,
                            std::int32_t share) {
  const auto needed = (locality.replicas().items_of.length(node) + share - 1) / share;
  return std::clamp(needed - freedom.fixed[node], 0, freedom.on_node[node]);
}

bool is_usable(const Freedom& freedom, NodeId node) {
  return freedom.fixed[node] > 0 || freedom.on_node[node] > 0;
}

/// By block, its replicas on nodes that have or could get a worker: 0, 1, or 2 for more.
std::vector<std::uint8_t> usable_replicas(const ReplicaIndex& locality, const Freedom& freedom) {
  std::vector<std::uint8_t> usable(locality.block_count());
  for (NodeId node = 0; node < std::ssize(freedom.fixed); ++node) {
    if (!is_usable(freedom, node)) continue;
    for (const BlockId block : locality.blocks_on(node)) usable[block] = usable[block] == 0 ? 1 : 2;
  }
  return usable;
}

class Relaxation {
 public:
  Relaxation(const Cluster& cluster, const ReplicaIndex& locality, const Freedom& freedom, std::int32_t share)
      : cluster_(cluster), freedom_(freedom), share_(share), shelves_(cluster.size()) {
    for (NodeId node = 0; node < cluster.size(); ++node) {
      auto& shelf = shelves_[node];
      shelf.first_offer = offers_.size();
      shelf.offers = useful_workers(node, locality, freedom, share);
      offers_.insert(offers_.end(), shelf.offers, {0, node});
      if (shelf.offers + freedom.fixed[node] == 0) continue;
      for (const BlockId block : locality.blocks_on(node)) shelf.blocks.push_back({0, block});
      steps_ += std::ssize(shelf.blocks);
    }
    steps_ += locality.block_count() + cluster.size() + 8 * std::ssize(offers_);
  }

  /// The cost of one `solve`.
  [[nodiscard]] std::int64_t steps() const { return steps_; }

  /// The bound for these values, in 1/kWhole. Sets `served` to the number of nodes that served each block.
  std::int64_t solve(const Eigen::ArrayXf& values, Eigen::ArrayXf& served) {
    const Eigen::ArrayXi exact = (values * static_cast<float>(kWhole)).cast<int>();
    in_parallel(cluster_.size(), steps_, [&](NodeId begin, NodeId end) {
      for (NodeId node = begin; node < end; ++node) appraise(node, exact);
    });
    std::int64_t total = kWhole * exact.size() - exact.cast<std::int64_t>().sum();
    const auto taken = take_best(offers_, cluster_, freedom_, total);
    served.setZero();
    for (NodeId node = 0; node < cluster_.size(); ++node) {
      const auto& shelf = shelves_[node];
      total += shelf.fixed_value;
      const auto seats = static_cast<std::size_t>(share_) * (freedom_.fixed[node] + taken[node]);
      for (const auto& held : std::span(shelf.blocks).first(std::min(seats, shelf.blocks.size()))) {
        served[held.block] += 1;
      }
    }
    return total;
  }

 private:
  struct Held {
    std::int32_t value;
    BlockId block;
  };
  struct Shelf {
    std::vector<Held> blocks;  // After `appraise`, the first worker's, then the second's, and so on.
    std::int64_t fixed_value = 0;
    std::size_t first_offer = 0;
    std::int32_t offers = 0;
  };

  void appraise(NodeId node, const Eigen::ArrayXi& values) {
    constexpr std::int32_t kWorthSorting = 4;
    const auto better = [](Held a, Held b) {
      return a.value != b.value ? a.value > b.value : a.block < b.block;
    };
    auto& shelf = shelves_[node];
    for (auto& held : shelf.blocks) held.value = values[held.block];
    const bool sorted = shelf.offers > kWorthSorting;
    if (sorted) std::ranges::sort(shelf.blocks, better);

    std::span rest(shelf.blocks);
    const auto serve = [&](std::size_t seats) {
      seats = std::min(seats, rest.size());
      if (!sorted && seats > 0)
        std::ranges::nth_element(rest, rest.begin() + static_cast<std::ptrdiff_t>(seats), better);
      std::int64_t value = 0;
      for (const auto& held : rest.first(seats)) value += held.value;
      rest = rest.subspan(seats);
      return value;
    };
    shelf.fixed_value = serve(static_cast<std::size_t>(share_) * freedom_.fixed[node]);
    for (auto& offer : std::span(offers_).subspan(shelf.first_offer, shelf.offers))
      offer.value = serve(share_);
  }

  const Cluster& cluster_;
  const Freedom& freedom_;
  std::int32_t share_;
  std::vector<Shelf> shelves_;  // By node.
  std::vector<Bid> offers_;
  std::int64_t steps_ = 0;
};

/// The most of the piece that is on one node that has or could get a worker.
std::int64_t most_usable(const Holdings& holdings, const Freedom& freedom, PieceId piece) {
  for (const auto& [amount, node] : holdings.of(piece)) {
    if (is_usable(freedom, node)) return amount;
  }
  return 0;
}

/// Fills one worker after another with items, cutting the one that does not fit. `item_at` gives an item's
/// earnings and weight, which is within the limit; those that earn the most for their weight come first.
template <typename ItemAt>
class Knapsack {
 public:
  Knapsack(std::size_t items, std::int64_t limit, ItemAt item_at)
      : items_(items), limit_(limit), item_at_(item_at) {}

  [[nodiscard]] bool is_spent() const { return next_ == items_; }

  /// What one more worker earns. Sums of these are rounded up.
  std::int64_t next_worker() {
    std::int64_t earned = -cut_earned_;
    auto room = limit_ + cut_weight_;
    cut_earned_ = cut_weight_ = 0;
    for (; next_ < items_; ++next_) {
      const auto [earnings, weight] = item_at_(next_);
      if (weight > room) {
        const double part = static_cast<double>(room) / static_cast<double>(weight);
        cut_earned_ =
            std::min(earnings, static_cast<std::int64_t>(std::ceil(part * static_cast<double>(earnings))));
        cut_weight_ = room;
        return earned + cut_earned_;
      }
      earned += earnings;
      room -= weight;
    }
    return earned;
  }

 private:
  std::size_t items_;
  std::int64_t limit_;
  ItemAt item_at_;
  std::size_t next_ = 0;
  std::int64_t cut_earned_ = 0;  // What the last worker took of the next item.
  std::int64_t cut_weight_ = 0;
};

/// `Relaxation` for pieces of different weights.
class WeighedRelaxation {
 public:
  WeighedRelaxation(const Cluster& cluster, const Holdings& holdings, const Freedom& freedom)
      : cluster_(cluster),
        freedom_(freedom),
        limit_(holdings.limit().most),
        worth_(holdings.pieces().size()),
        shelves_(cluster.size()) {
    for (PieceId piece = 0; piece < worth_.size(); ++piece)
      worth_[piece] = static_cast<double>(most_usable(holdings, freedom, piece));
    // Prices are whole numbers, which would be too coarse for a count of blocks.
    if (worth_.sum() < static_cast<double>(kMaxBlocks)) whole_ = kWhole;
    for (NodeId node = 0; node < cluster.size(); ++node) {
      if (!is_usable(freedom, node)) continue;
      for (const auto& [amount, piece] : holdings.on(node))
        shelves_[node].items.push_back({piece, amount * whole_, holdings.weight(piece)});
      steps_ += 2 * std::ssize(shelves_[node].items);
    }
    steps_ += worth_.size() + 8 * std::int64_t{cluster.size()};
  }

  [[nodiscard]] std::int64_t steps() const { return steps_; }
  [[nodiscard]] std::int64_t whole() const { return whole_; }
  [[nodiscard]] const Eigen::ArrayXd& worth() const { return worth_; }

  /// The bound for these values, in 1/`whole()`. Sets `served` to the number of nodes that served each piece.
  std::int64_t solve(const Eigen::ArrayXf& values, Eigen::ArrayXf& served) {
    const Prices prices =
        ((1 - values).cast<double>() * worth_ * static_cast<double>(whole_)).cast<std::int64_t>();
    in_parallel(cluster_.size(), steps_, [&](NodeId begin, NodeId end) {
      for (NodeId node = begin; node < end; ++node) appraise(node, prices);
    });
    std::int64_t total = prices.sum();
    std::vector<Bid> offers;
    for (NodeId node = 0; node < cluster_.size(); ++node) {
      total = std::min(total + shelves_[node].fixed_earnings, kMoreThanAny);
      for (const auto earnings : shelves_[node].offers) offers.push_back({earnings, node});
    }
    const auto taken = take_best(std::move(offers), cluster_, freedom_, total);
    served.setZero();
    for (NodeId node = 0; node < cluster_.size(); ++node) {
      double room = static_cast<double>(limit_) * (freedom_.fixed[node] + taken[node]);
      for (const Item& item : shelves_[node].items) {
        if (room <= 0 || item.earnings <= 0) break;
        served[item.piece] += static_cast<float>(std::min(1.0, room / static_cast<double>(item.weight)));
        room -= static_cast<double>(item.weight);
      }
    }
    return total;
  }

 private:
  using Prices = Eigen::Array<std::int64_t, Eigen::Dynamic, 1>;
  struct Item {
    PieceId piece;
    std::int64_t amount;
    std::int64_t weight;
    std::int64_t earnings = 0;
    double density = 0;
  };
  struct Shelf {
    std::vector<Item> items;
    std::int64_t fixed_earnings = 0;
    std::vector<std::int64_t> offers;
  };

  void appraise(NodeId node, const Prices& prices) {
    Shelf& shelf = shelves_[node];
    std::size_t earning = 0;
    for (Item& item : shelf.items) {
      item.earnings = item.amount - prices[item.piece];
      item.density = static_cast<double>(item.earnings) / static_cast<double>(item.weight);
      earning += item.earnings > 0 ? 1 : 0;
    }
    std::ranges::sort(shelf.items, {}, [](const Item& item) { return std::pair(-item.density, item.piece); });
    Knapsack knapsack(earning, limit_, [&](std::size_t at) {
      return std::pair(shelf.items[at].earnings, shelf.items[at].weight);
    });
    shelf.fixed_earnings = 0;
    for (auto workers = freedom_.fixed[node]; workers > 0; --workers)
      shelf.fixed_earnings += knapsack.next_worker();
    shelf.offers.clear();
    while (std::ssize(shelf.offers) < freedom_.on_node[node] && !knapsack.is_spent())
      shelf.offers.push_back(knapsack.next_worker());
  }

  const Cluster& cluster_;
  const Freedom& freedom_;
  std::int64_t limit_;
  std::int64_t whole_ = 1;
  Eigen::ArrayXd worth_;        // By piece.
  std::vector<Shelf> shelves_;  // By node.
  std::int64_t steps_ = 0;
};

/// The least bound that subgradient steps find. Values stay from `least` to 1, and are shares of `worth`. The
/// relaxation's answers are in 1/`whole`.
template <typename Relaxed>
std::int64_t descend(Relaxed& relaxation, const Eigen::ArrayXf& least, const Eigen::ArrayXd& worth,
                     std::int64_t whole, std::int64_t reached, std::int64_t close_enough, Effort& effort) {
  Eigen::ArrayXf values = least.max(0.5F);
  Eigen::ArrayXf served(values.size());
  Eigen::ArrayXf direction = Eigen::ArrayXf::Zero(values.size());

  const auto rounds = std::clamp(kBoundSteps / relaxation.steps(), kFewestRounds, kMostRounds);
  auto best = std::numeric_limits<std::int64_t>::max();
  double boldness = 1;
  for (std::int64_t round = 0, stalled = 0; round < rounds && best / whole > close_enough; ++round) {
    const auto bound = relaxation.solve(values, served);
    effort.spend(relaxation.steps());
    stalled = bound < best ? 0 : stalled + 1;
    best = std::min(best, bound);
    if (stalled > 0 && stalled % (rounds / 30) == 0) boldness /= 2;

    direction = kMomentum * direction + (1 - served);
    direction =
        ((direction > 0 && values == 1) || (direction < 0 && values == least)).select(0.0F, direction);
    const double length = (direction.cast<double>().square() * worth).sum();
    if (length == 0) break;
    const double step =
        boldness * (static_cast<double>(bound) / static_cast<double>(whole) - static_cast<double>(reached)) /
        length;
    // Momentum can leave a direction so short that the step would be infinite.
    values = (values + static_cast<float>(std::min(step, kLongestStep)) * direction).max(least).min(1.0F);
  }
  return best / whole;
}

}  // namespace

std::int32_t quick_bound(const Cluster& cluster, const ReplicaIndex& locality, const Freedom& freedom,
                         std::int32_t share) {
  const auto usable = usable_replicas(locality, freedom);
  const std::int64_t reachable = std::ranges::count_if(usable, [](auto replicas) { return replicas > 0; });
  std::int64_t held = 0;
  std::vector<Bid> offers;
  for (NodeId node = 0; node < cluster.size(); ++node) {
    auto rest = locality.replicas().items_of.length(node);
    const auto serve = [&](std::int32_t seats) {
      return std::min(seats, std::exchange(rest, std::max(0, rest - seats)));
    };
    held += serve(share * freedom.fixed[node]);
    for (auto workers = useful_workers(node, locality, freedom, share); workers > 0; --workers) {
      offers.push_back({serve(share), node});
    }
  }
  take_best(std::move(offers), cluster, freedom, held);
  return static_cast<std::int32_t>(std::min(reachable, held));
}

std::int32_t tight_bound(const Cluster& cluster, const ReplicaIndex& locality, const Freedom& freedom,
                         std::int32_t share, std::int32_t reached, Effort& effort) {
  const auto quick = quick_bound(cluster, locality, freedom, share);
  const auto close_enough = reached + reached / 1000;
  if (quick <= close_enough) return quick;

  Relaxation relaxation(cluster, locality, freedom, share);
  const auto usable = usable_replicas(locality, freedom);
  // A block that only one node could serve is never served twice, so nothing is won by cheapening it.
  const Eigen::ArrayXf least = Eigen::ArrayXf::NullaryExpr(
      locality.block_count(), [&](Eigen::Index block) { return usable[block] <= 1 ? 1.0F : 0.0F; });
  const auto best =
      descend(relaxation, least, Eigen::ArrayXd::Ones(least.size()), kWhole, reached, close_enough, effort);
  return static_cast<std::int32_t>(std::min<std::int64_t>(quick, best));
}

std::int64_t quick_bound(const Cluster& cluster, const Holdings& holdings, const Freedom& freedom) {
  std::int64_t reachable = 0;
  for (PieceId piece = 0; piece < holdings.pieces().size(); ++piece)
    reachable += most_usable(holdings, freedom, piece);
  std::int64_t held = 0;
  std::vector<Bid> offers;
  for (NodeId node = 0; node < cluster.size(); ++node) {
    const auto row = holdings.on(node);
    Knapsack knapsack(row.size(), holdings.limit().most,
                      [&](std::size_t at) { return std::pair(row[at].amount, holdings.weight(row[at].id)); });
    for (auto workers = freedom.fixed[node]; workers > 0 && held < reachable; --workers)
      held += knapsack.next_worker();
    for (auto workers = freedom.on_node[node]; workers > 0 && !knapsack.is_spent(); --workers)
      offers.push_back({knapsack.next_worker(), node});
  }
  take_best(std::move(offers), cluster, freedom, held);
  return std::min(reachable, held);
}

std::int64_t tight_bound(const Cluster& cluster, const Holdings& holdings, const Freedom& freedom,
                         std::int64_t reached, Effort& effort) {
  const auto quick = quick_bound(cluster, holdings, freedom);
  const auto close_enough = reached + reached / 64;
  if (quick <= close_enough) return quick;
  WeighedRelaxation relaxation(cluster, holdings, freedom);
  return std::min(quick, descend(relaxation, Eigen::ArrayXf::Zero(holdings.pieces().size()),
                                 relaxation.worth(), relaxation.whole(), reached, close_enough, effort));
}

}  // namespace raddle
