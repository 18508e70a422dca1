#include "raddle/placement/packing_search.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "raddle/base/random.hpp"

namespace raddle {
namespace {

// The descent ends after this many turns in a row that have not won one byte in 500.
constexpr std::int32_t kIdleTurns = 2;
constexpr std::int64_t kWorthATurnOneIn = 500;
constexpr std::int64_t kTurnSteps = 3'000;
constexpr std::int64_t kTurnStepsPerPiece = 4;

// Annealing takes longer the more nodes there are to spare, since those are what leaves a choice.
constexpr std::int64_t kLeastSteps = 60'000;
constexpr std::int64_t kStepsPerSpareNode = 100'000;
constexpr std::int64_t kMostSteps = 2'500'000;
constexpr std::int64_t kMostStepsPerPiece = 20;

// At the start a move may lose up to this part of a worker's node-local bytes, or of a piece's. With more
// workers than kHeatedWorkers each gets fewer tries in which to win that back, so it starts lower.
constexpr double kWorkerHeat = 0.4;
constexpr double kPieceHeat = 0.3;
constexpr double kHeatedWorkers = 50;

constexpr std::int32_t kChainDepth = 3;

// Each end of a worker's move is the best of a random number of draws, up to these.
constexpr std::int32_t kWorkerDraws = 6;
constexpr std::int32_t kNodeDraws = 32;

/// Two kinds of move: a piece goes to a node that has more of it, or a worker goes to another node.
class Improver {
 public:
  Improver(Packing& packing, Draft* draft, std::int64_t enough, Effort& effort)
      : packing_(packing), draft_(draft), enough_(enough), effort_(effort), best_(packing.local()) {
    packing.commit();
    if (draft == nullptr) return;
    for (std::int32_t worker = 0; worker < packing.worker_count(); ++worker) {
      const NodeId node = packing.node_of(worker);
      if (node != kNoNode && draft->added_on(node) > 0) movable_.push_back(worker);
    }
    for (const NodeId node : draft->candidates()) {
      if (!packing.holdings().on(node).empty()) holders_.push_back(node);
    }
  }

  /// Takes turns at the two kinds of move, and gives more to whichever is gaining, until neither is.
  void descend() {
    const auto turn = kTurnSteps + kTurnStepsPerPiece * packing_.searched();
    std::int64_t piece_gain = enough_;
    std::int64_t worker_gain = can_move_workers() ? enough_ : -1;
    bool pieces = false;
    for (std::int32_t idle = 0; idle < kIdleTurns && best_ < enough_;) {
      const auto before = best_;
      const auto worthwhile = best_ / kWorthATurnOneIn;
      const bool is_gaining = std::max(piece_gain, worker_gain) > worthwhile;
      pieces = worker_gain < 0 || (is_gaining ? piece_gain >= worker_gain : !pieces);
      repeat(pieces ? &Improver::move_a_piece : &Improver::move_a_worker, turn);
      (pieces ? piece_gain : worker_gain) = best_ - before;
      idle = best_ - before > worthwhile ? 0 : idle + 1;
    }
  }

  void anneal() {
    constexpr std::int64_t kRounds = 100;
    const auto spare_nodes = can_move_workers() ? std::ssize(holders_) - std::ssize(movable_) : 0;
    const auto steps = std::clamp<std::int64_t>(kStepsPerSpareNode * spare_nodes, kLeastSteps,
                                                kMostSteps + kMostStepsPerPiece * packing_.searched());
    const auto worker_steps = can_move_workers() ? steps / kRounds : 0;
    const auto piece_steps = spare_nodes > 0 ? steps / kRounds / 4 : 5 * steps / kRounds;
    const double first_heat = std::min(1.0, kHeatedWorkers / packing_.worker_count());
    const auto start = effort_.spent();
    for (std::int64_t spent = 0; spent < steps && best_ < enough_; spent = effort_.spent() - start) {
      heat_ = first_heat * static_cast<double>(steps - spent) / static_cast<double>(steps);
      repeat(&Improver::move_a_worker, worker_steps);
      repeat(&Improver::move_a_piece, piece_steps);
    }
  }

  void return_to_best() {
    if (packing_.local() < best_) {
      packing_.undo({});
      for (; !since_best_.empty(); since_best_.pop_back()) {
        draft_->remove(since_best_.back().second);
        draft_->add(since_best_.back().first);
      }
    }
    packing_.commit();
  }

 private:
  [[nodiscard]] bool can_move_workers() const { return !movable_.empty() && !holders_.empty(); }

  void repeat(void (Improver::*move)(), std::int64_t steps) {
    for (const auto stop = effort_.spent() + steps; effort_.spent() < stop && best_ < enough_;) {
      (this->*move)();
      if (packing_.local() <= best_) continue;
      best_ = packing_.local();
      packing_.commit();
      since_best_.clear();
    }
  }

  /// What a move may lose, so that the search can leave a local optimum: mostly little, and up to a `part` of
  /// `scale`.
  std::int64_t tolerance(std::int64_t scale, double part) {
    const double draw = random_.unit();
    return static_cast<std::int64_t>(draw * draw * draw * draw * heat_ * part * static_cast<double>(scale));
  }

  void move_a_piece() {
    const PieceId piece = next_piece_;
    if (++next_piece_ == packing_.searched()) next_piece_ = 0;
    effort_.spend(1);
    const auto holders = packing_.holdings().of(piece);
    if (holders.empty() || packing_.local_of(piece) == holders.front().amount) return;
    effort_.spend(std::ssize(holders));
    packing_.bring_nearer(piece, kChainDepth, tolerance(holders.front().amount, kPieceHeat));
  }

  /// A piece that may not be loose seldom finds room elsewhere, so it takes its worker along to another node,
  /// even a full one. Returns false if the worker drawn has no such piece.
  bool exchange_nodes() {
    const auto one = random_.below(packing_.worker_count());
    const auto own = packing_.pieces_of(one);
    const NodeId from = packing_.node_of(one);
    if (own.empty() || from == kNoNode) return false;
    const PieceId piece = own[random_.below(own.size())];
    const auto holders = packing_.holdings().of(piece);
    if (packing_.may_be_loose(piece) || holders.empty()) return false;
    const NodeId to = holders[random_.below(holders.size())].id;
    const auto there = packing_.workers_on(to);
    if (to == from || there.empty()) return false;

    const auto other = there[random_.below(there.size())];
    const auto start = packing_.mark();
    const auto needed = packing_.local() - tolerance(packing_.local() / std::ssize(movable_), kWorkerHeat);
    packing_.withdraw(one);
    packing_.withdraw(other);
    packing_.relocate(one, to);
    packing_.relocate(other, from);
    for (const auto worker : {one, other}) packing_.fill(worker);
    if (packing_.local() < needed) packing_.undo(start);
    return true;
  }

  void move_a_worker() {
    if (exchange_nodes()) return;
    const auto worker = cheap_worker();
    const NodeId from = packing_.node_of(worker);
    if (!draft_->can_remove(from)) return;
    const auto start = packing_.mark();
    const auto needed = packing_.local() - tolerance(packing_.local() / std::ssize(movable_), kWorkerHeat);
    draft_->remove(from);
    packing_.withdraw(worker);
    for (const NodeId to :
         {best_neighbour(worker, from), best_of_some(holders_, from),
          best_of_some(draft_->cluster().nodes_in(draft_->cluster().rack_of(from)), from)}) {
      if (to == kNoNode || !draft_->can_add(to)) continue;
      const auto withdrawn = packing_.mark();
      packing_.relocate(worker, to);
      packing_.fill(worker);
      packing_.relieve_others(worker);
      if (packing_.local() >= needed && packing_.local_at(worker) > 0) {
        draft_->add(to);
        since_best_.emplace_back(from, to);
        return;
      }
      packing_.undo(withdrawn);
    }
    packing_.undo(start);
    draft_->add(from);
  }

  std::int32_t cheap_worker() {
    auto cheapest = movable_[random_.below(movable_.size())];
    for (auto draws = random_.below(kWorkerDraws); draws > 0; --draws) {
      const auto other = movable_[random_.below(movable_.size())];
      if (packing_.local_at(other) < packing_.local_at(cheapest)) cheapest = other;
    }
    effort_.spend(10);
    return cheapest;
  }

  void show(NodeId& best, NodeId node, NodeId from) {
    effort_.spend(1);
    if (node != from && (best == kNoNode || packing_.waiting(node) > packing_.waiting(best)) &&
        draft_->has_room(node)) {
      best = node;
    }
  }

  /// Among the holders of a piece that the worker still has, and of a few on the node that it has left.
  NodeId best_neighbour(std::int32_t worker, NodeId from) {
    NodeId best = kNoNode;
    const auto show_holders = [&](PieceId piece) {
      const auto holders = packing_.holdings().of(piece);
      for (const auto& holding : holders.first(std::min<std::size_t>(holders.size(), kNodeDraws)))
        show(best, holding.id, from);
    };
    if (const auto own = packing_.pieces_of(worker); !own.empty()) {
      show_holders(own[random_.below(own.size())]);
      if (best != kNoNode && random_.chance(0.5)) return best;
    }
    const auto row = packing_.holdings().on(from);
    for (auto draws = std::min<std::size_t>(row.size(), 4); draws > 0; --draws)
      show_holders(row[random_.below(row.size())].id);
    return best;
  }

  NodeId best_of_some(std::span<const NodeId> nodes, NodeId from) {
    NodeId best = kNoNode;
    for (auto draws = 1 + random_.below(kNodeDraws); draws > 0; --draws)
      show(best, nodes[random_.below(nodes.size())], from);
    return best;
  }

  Packing& packing_;
  Draft* draft_;
  std::int64_t enough_;
  Effort& effort_;

  Random random_{1};
  std::vector<std::int32_t> movable_;  // Workers.
  std::vector<NodeId> holders_;        // The candidates that hold a piece.
  PieceId next_piece_ = 0;
  double heat_ = 0;
  std::int64_t best_;
  std::vector<std::pair<NodeId, NodeId>> since_best_;  // Moves of workers, from and to.
};

}  // namespace

void improve_packing(Packing& packing, Draft* draft, std::int64_t enough, Effort& effort) {
  if (packing.local() >= enough) return;
  Improver improver(packing, draft, enough, effort);
  improver.descend();
  improver.anneal();
  improver.return_to_best();
}

}  // namespace raddle
