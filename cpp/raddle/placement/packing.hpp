#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "raddle/base/random.hpp"
#include "raddle/placement/effort.hpp"
#include "raddle/placement/holdings.hpp"

namespace raddle {

/// Pieces given to workers, none of whom has more than the limit: what `Matching` is to blocks that count
/// alike.
///
/// A piece that gains nothing where it is may be left loose, with no worker, for `deal_the_rest`. The heavier
/// it is, the less sure it is to find room then, so pieces above a weight of the caller's choice never are.
class Packing {
 public:
  static constexpr std::int32_t kLoose = -1;

  /// A state that `undo` can go back to, until the next `commit`.
  using Mark = std::size_t;

  /// No worker has a node or a piece yet. `holdings` and `effort` must outlive it.
  Packing(const Holdings& holdings, std::int32_t nodes, std::int32_t workers, Effort& effort);

  [[nodiscard]] const Holdings& holdings() const { return *holdings_; }
  [[nodiscard]] const ShareLimit& limit() const { return limit_; }
  [[nodiscard]] std::int32_t piece_count() const { return static_cast<std::int32_t>(pieces_.size()); }
  [[nodiscard]] std::int32_t worker_count() const { return static_cast<std::int32_t>(workers_.size()); }

  /// The searches are for so many of the heaviest pieces. The others are crumbs, which have too few bytes
  /// between them to be worth the time, and are sure to find room.
  [[nodiscard]] std::int32_t searched() const { return searched_; }
  [[nodiscard]] std::int64_t bytes_in_crumbs() const { return bytes_in_crumbs_; }

  /// The bytes that are on their worker's node: in all, of one piece, and of one worker.
  [[nodiscard]] std::int64_t local() const { return local_; }
  [[nodiscard]] std::int64_t local_of(PieceId piece) const { return pieces_[piece].local; }
  [[nodiscard]] std::int64_t local_at(std::int32_t worker) const { return workers_[worker].local; }

  [[nodiscard]] std::int64_t weight(PieceId piece) const { return pieces_[piece].weight; }
  [[nodiscard]] std::int32_t worker_of(PieceId piece) const { return pieces_[piece].worker; }

  [[nodiscard]] NodeId node_of(std::int32_t worker) const { return workers_[worker].node; }
  [[nodiscard]] std::int64_t load(std::int32_t worker) const { return workers_[worker].load; }
  [[nodiscard]] std::int64_t room(std::int32_t worker) const { return limit_.most - load(worker); }
  [[nodiscard]] std::span<const PieceId> pieces_of(std::int32_t worker) const {
    return workers_[worker].pieces;
  }
  [[nodiscard]] std::span<const std::int32_t> workers_on(NodeId node) const { return nodes_[node].workers; }

  /// The bytes that would be won if the node took every searched piece of which it has more than its worker's
  /// node.
  [[nodiscard]] std::int64_t waiting(NodeId node) const { return nodes_[node].waiting; }

  /// The one with the most room, of a few of the node's workers. kLoose if it has none but `except`.
  std::int32_t roomiest_on(NodeId node, std::int32_t except = kLoose);

  /// From now on, the searches below leave no piece loose that is heavier.
  void keep_pieces_above(std::int64_t weight) { heaviest_loose_ = weight; }
  [[nodiscard]] bool may_be_loose(PieceId piece) const { return weight(piece) <= heaviest_loose_; }

  /// These search for nothing. The caller keeps loads within the limit.
  void give(PieceId piece, std::int32_t worker);
  void relocate(std::int32_t worker, NodeId node);

  /// Relocates as few workers as it takes to have `wanted[node]` on each node, and returns whether any moved.
  bool relocate_to(std::span<const std::int32_t> wanted);

  /// Gives the worker those of `offered`, from its node's row, that gain by it and fit.
  void fill(std::int32_t worker, std::span<const Holdings::Holding> offered);
  void fill(std::int32_t worker) { fill(worker, holdings_->on(node_of(worker))); }

  /// About what `fill` would gain for a worker with nothing to give up, at a fraction of its cost.
  [[nodiscard]] std::int64_t gain_from(std::span<const Holdings::Holding> offered, std::int64_t room) const;

  /// Fills the worker's remaining room with pieces from workers that have others waiting.
  void relieve_others(std::int32_t worker);

  /// Takes the worker off its node, and finds other workers for the pieces that it read there.
  void withdraw(std::int32_t worker);

  /// Tries to bring the piece to a node that has more of it, displacing a chain of up to `depth` others. It
  /// may lose up to `tolerance` bytes in all.
  void bring_nearer(PieceId piece, std::int32_t depth, std::int64_t tolerance);

  [[nodiscard]] Mark mark() const { return changes_.size(); }
  void undo(Mark mark);
  void commit() { changes_.clear(); }

 private:
  struct Piece {
    std::int64_t weight = 0;
    std::int64_t local = 0;
    std::span<const Holdings::Holding> holders;
    std::int32_t worker = kLoose;
    std::int32_t position = 0;  // Among its worker's pieces.
    std::int64_t listing = 0;   // The last search for victims that met it.
  };
  struct Worker {
    NodeId node = kNoNode;
    std::int32_t position = 0;  // Among its node's workers.
    std::int64_t load = 0;
    std::int64_t local = 0;
    std::int64_t remote_load = 0;  // Of the pieces that gain nothing here.
    std::vector<PieceId> pieces;
  };
  struct Host {
    std::int64_t waiting = 0;
    std::vector<std::int32_t> workers;
  };
  /// A worker for a piece, and how much of the piece its node has.
  struct Spot {
    std::int32_t worker;
    std::int64_t local;
  };
  /// The spot that a piece left. Or, for kNoPiece, a worker and in `local` the node that it left.
  struct Change {
    PieceId piece;
    Spot before;
  };
  struct Victim {
    PieceId piece;
    std::int64_t loss;
  };

  void prefetch(std::span<const Holdings::Holding> row, std::size_t at) const;
  void put(PieceId piece, Spot spot);
  void set_spot(PieceId piece, Spot spot);
  void set_node(std::int32_t worker, NodeId node);

  Spot spot_with_room(PieceId piece, std::int32_t vacated);
  Spot any_spot(PieceId piece, std::int64_t least);
  bool force(PieceId piece, Spot spot, std::int32_t depth);
  bool shed(std::int32_t worker, PieceId newcomer, std::int32_t vacated, std::int32_t depth);
  void gather_victims(std::int32_t worker, PieceId newcomer, std::int32_t vacated);
  std::int64_t keep_cheapest_victims(std::size_t first, std::int64_t excess);

  const Holdings* holdings_;
  Effort* effort_;
  ShareLimit limit_;
  std::int64_t heaviest_loose_;
  std::vector<Piece> pieces_;
  std::int32_t searched_;
  std::int64_t bytes_in_crumbs_ = 0;
  std::vector<Worker> workers_;
  std::vector<Host> nodes_;
  std::int64_t local_ = 0;

  std::vector<Change> changes_;
  std::vector<Victim> victims_;  // A stack, on which each `shed` under way has its own.
  std::int64_t listings_ = 0;
  Random random_{1};
};

}  // namespace raddle
