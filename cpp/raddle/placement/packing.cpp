#include "raddle/placement/packing.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace raddle {
namespace {

constexpr PieceId kNoPiece = -1;
constexpr std::int32_t kNowhere = -2;  // As a spot's worker: the piece fits nowhere, and may not be loose.

// A step looks at about this many of each, so its cost does not grow with a node's workers or their shares.
constexpr std::size_t kWorkersCompared = 6;
constexpr std::size_t kHoldersCompared = 12;
constexpr std::size_t kVictimsCompared = 16;
constexpr std::int32_t kStrangersTried = 3;
constexpr std::int32_t kPiecesDrawn = 3;
constexpr std::int32_t kMisfitsPassed = 64;
constexpr std::size_t kPiecesRetried = 16;

// Crumbs have at most one in this many of the bytes that could be node-local.
constexpr std::int64_t kCrumbsOneIn = 100;

constexpr std::int64_t kStepsPerChange = 6;

}  // namespace

Packing::Packing(const Holdings& holdings, std::int32_t nodes, std::int32_t workers, Effort& effort)
    : holdings_(&holdings),
      effort_(&effort),
      limit_(holdings.limit()),
      heaviest_loose_(limit_.most),
      pieces_(holdings.pieces().size()),
      searched_(holdings.pieces().size()),
      workers_(workers),
      nodes_(nodes) {
  const auto most_of = [&](PieceId piece) {
    return holdings.of(piece).empty() ? 0 : holdings.of(piece).front().amount;
  };
  std::int64_t all = 0;
  for (PieceId piece = 0; piece < piece_count(); ++piece) {
    pieces_[piece].weight = holdings.weight(piece);
    pieces_[piece].holders = holdings.of(piece);
    all += most_of(piece);
  }
  while (searched_ > 1 && weight(searched_ - 1) <= limit_.most - limit_.mean &&
         bytes_in_crumbs_ + most_of(searched_ - 1) <= all / kCrumbsOneIn) {
    bytes_in_crumbs_ += most_of(--searched_);
  }
  for (PieceId piece = 0; piece < searched_; ++piece) {
    for (const auto& [amount, node] : holdings.of(piece)) nodes_[node].waiting += amount;
  }
}

std::int32_t Packing::roomiest_on(NodeId node, std::int32_t except) {
  const auto& workers = nodes_[node].workers;
  std::int32_t best = kLoose;
  auto at = workers.size() > kWorkersCompared ? random_.below(workers.size()) : 0;
  for (auto left = std::min(workers.size(), kWorkersCompared); left > 0; --left) {
    if (workers[at] != except && (best == kLoose || load(workers[at]) < load(best))) best = workers[at];
    if (++at == workers.size()) at = 0;
  }
  effort_->spend(2);
  return best;
}

void Packing::give(PieceId piece, std::int32_t worker) {
  put(piece, {worker, worker == kLoose ? 0 : holdings_->amount(piece, node_of(worker))});
}

void Packing::relocate(std::int32_t worker, NodeId node) {
  changes_.push_back({kNoPiece, {worker, node_of(worker)}});
  set_node(worker, node);
  for (const PieceId piece : pieces_of(worker)) give(piece, worker);
}

bool Packing::relocate_to(std::span<const std::int32_t> wanted) {
  const Mark before = mark();
  for (NodeId node = 0; node < std::ssize(nodes_); ++node) {
    while (std::ssize(workers_on(node)) > wanted[node]) relocate(workers_on(node).back(), kNoNode);
  }
  std::int32_t worker = 0;
  for (NodeId node = 0; node < std::ssize(nodes_); ++node) {
    for (; std::ssize(workers_on(node)) < wanted[node]; ++worker) {
      if (node_of(worker) == kNoNode) relocate(worker, node);
    }
  }
  return mark() != before;
}

void Packing::fill(std::int32_t worker, std::span<const Holdings::Holding> offered) {
  const NodeId node = node_of(worker);
  std::int32_t misfits = 0;
  for (std::size_t at = 0; at < offered.size(); ++at) {
    prefetch(offered, at);
    const auto [amount, piece] = offered[at];
    if (waiting(node) == 0 || misfits == kMisfitsPassed) break;
    effort_->spend(1);
    if (piece >= searched_ || amount <= local_of(piece)) continue;
    if (weight(piece) > room(worker) + workers_[worker].remote_load) {
      ++misfits;
      continue;
    }
    const Mark before = mark();
    const auto had = local_;
    if (force(piece, {worker, amount}, 0) && local_ > had) continue;
    undo(before);
    ++misfits;
  }
}

std::int64_t Packing::gain_from(std::span<const Holdings::Holding> offered, std::int64_t room) const {
  std::int64_t gain = 0;
  std::int32_t misfits = 0;
  std::int64_t steps = 0;
  for (const auto& [amount, piece] : offered) {
    ++steps;
    if (piece >= searched_ || amount <= local_of(piece)) continue;
    if (weight(piece) <= room) {
      room -= weight(piece);
      gain += amount - local_of(piece);
    } else if (++misfits == kMisfitsPassed) {
      break;
    }
  }
  effort_->spend(steps);
  return gain;
}

void Packing::relieve_others(std::int32_t worker) {
  std::size_t tried = 0;
  for (const auto& [amount, piece] : holdings_->on(node_of(worker))) {
    effort_->spend(1);
    if (piece >= searched_) continue;
    const auto other = worker_of(piece);
    if (other == kLoose || other == worker || local_of(piece) == 0 ||
        weight(piece) > room(worker) + workers_[worker].remote_load ||
        waiting(node_of(other)) <= local_of(piece) - amount) {
      continue;
    }
    const Mark before = mark();
    const auto had = local_;
    const bool moved = force(piece, {worker, amount}, 0);
    if (moved) fill(other);
    if (!moved || local_ <= had) undo(before);
    if (++tried == kPiecesRetried) break;
  }
}

void Packing::withdraw(std::int32_t worker) {
  std::vector<PieceId> read_there;
  for (const PieceId piece : pieces_of(worker)) {
    if (local_of(piece) > 0) read_there.push_back(piece);
  }
  std::ranges::sort(read_there);
  changes_.push_back({kNoPiece, {worker, node_of(worker)}});
  set_node(worker, kNoNode);
  for (const PieceId piece : read_there) {
    const Spot spot = spot_with_room(piece, kLoose);
    put(piece, spot.local > 0 || spot.worker == kLoose ? spot : Spot{worker, 0});
  }
  for (const PieceId piece : std::span(read_there).first(std::min(read_there.size(), kPiecesRetried)))
    bring_nearer(piece, 0, 0);
}

void Packing::bring_nearer(PieceId piece, std::int32_t depth, std::int64_t tolerance) {
  const Spot spot = any_spot(piece, local_of(piece) + 1);
  if (spot.worker == kNowhere) return;
  const Mark before = mark();
  const auto had = local_;
  const auto left = local_of(piece) > 0 ? worker_of(piece) : kLoose;
  if (!force(piece, spot, depth)) {
    undo(before);
    return;
  }
  if (depth > 0) {
    // What it displaced may have left room over, and may in turn displace something cheaper.
    constexpr Mark kChangesRetried = 5;
    fill(spot.worker);
    const Mark end = std::min(mark(), before + kChangesRetried);
    for (Mark at = before + 1; at < end && local_ + tolerance < had; ++at) {
      const Change change = changes_[at];
      if (change.piece != piece && local_of(change.piece) < change.before.local)
        bring_nearer(change.piece, 0, 0);
    }
  }
  if (left != kLoose) fill(left);
  if (local_ + tolerance < had) undo(before);
}

void Packing::undo(Mark mark) {
  for (; changes_.size() > mark; changes_.pop_back()) {
    const auto& [piece, before] = changes_.back();
    if (piece == kNoPiece) {
      set_node(before.worker, static_cast<NodeId>(before.local));
    } else {
      set_spot(piece, before);
    }
  }
}

/// Large plans wait mostly for memory, so a scan asks ahead for the pieces of a node's row, and then for
/// their holders.
void Packing::prefetch(std::span<const Holdings::Holding> row, std::size_t at) const {
  constexpr std::size_t kAhead = 8;
  if (at + 2 * kAhead < row.size()) __builtin_prefetch(&pieces_[row[at + 2 * kAhead].id].local);
  if (at + kAhead < row.size()) __builtin_prefetch(pieces_[row[at + kAhead].id].holders.data());
}

void Packing::put(PieceId piece, Spot spot) {
  changes_.push_back({piece, {worker_of(piece), local_of(piece)}});
  set_spot(piece, spot);
}

void Packing::set_spot(PieceId piece, Spot spot) {
  Piece& moved = pieces_[piece];
  const auto book = [&](std::int64_t sign) {
    if (moved.worker == kLoose) return;
    Worker& worker = workers_[moved.worker];
    worker.load += sign * moved.weight;
    worker.local += sign * moved.local;
    if (moved.local == 0) worker.remote_load += sign * moved.weight;
  };
  book(-1);
  if (spot.worker != moved.worker && moved.worker != kLoose) {
    auto& siblings = workers_[moved.worker].pieces;
    pieces_[siblings.back()].position = moved.position;
    siblings[moved.position] = siblings.back();
    siblings.pop_back();
  }
  if (spot.worker != moved.worker && spot.worker != kLoose) {
    moved.position = static_cast<std::int32_t>(pieces_of(spot.worker).size());
    workers_[spot.worker].pieces.push_back(piece);
  }
  std::int64_t steps = kStepsPerChange;
  if (spot.local != moved.local) {
    for (const auto& [amount, node] : pieces_[piece].holders) {
      if (piece >= searched_ || amount <= std::min(moved.local, spot.local)) break;
      nodes_[node].waiting += std::min(amount, moved.local) - std::min(amount, spot.local);
      ++steps;
    }
    local_ += spot.local - moved.local;
  }
  moved.worker = spot.worker;
  moved.local = spot.local;
  book(1);
  effort_->spend(steps);
}

void Packing::set_node(std::int32_t worker, NodeId node) {
  Worker& moved = workers_[worker];
  if (moved.node != kNoNode) {
    auto& neighbours = nodes_[moved.node].workers;
    workers_[neighbours.back()].position = moved.position;
    neighbours[moved.position] = neighbours.back();
    neighbours.pop_back();
  }
  moved.node = node;
  if (node == kNoNode) return;
  moved.position = static_cast<std::int32_t>(workers_on(node).size());
  nodes_[node].workers.push_back(worker);
}

/// The best other place for the piece that displaces nothing. `vacated` is a worker that may well have room.
Packing::Spot Packing::spot_with_room(PieceId piece, std::int32_t vacated) {
  const auto has_room = [&](std::int32_t worker) {
    return worker != kLoose && worker != worker_of(piece) && room(worker) >= weight(piece);
  };
  const auto holders = pieces_[piece].holders;
  for (const auto& [amount, node] : holders.first(std::min(holders.size(), kHoldersCompared))) {
    if (const auto worker = roomiest_on(node, worker_of(piece)); has_room(worker)) return {worker, amount};
  }
  if (may_be_loose(piece)) return {kLoose, 0};
  for (std::int32_t tried = 0; tried <= kStrangersTried; ++tried) {
    const auto worker = tried == 0 ? vacated : random_.below(worker_count());
    effort_->spend(2);
    if (has_room(worker)) return {worker, holdings_->amount(piece, node_of(worker))};
  }
  return {kNowhere, 0};
}

/// Another worker whose node has at least so much of the piece: the best with room, or else one at random.
Packing::Spot Packing::any_spot(PieceId piece, std::int64_t least) {
  Spot drawn{kNowhere, 0};
  std::size_t seen = 0;
  for (const auto& [amount, node] : pieces_[piece].holders) {
    if (amount < least || seen == kHoldersCompared) break;
    const auto worker = roomiest_on(node, worker_of(piece));
    if (worker == kLoose) continue;
    if (room(worker) >= weight(piece)) return {worker, amount};
    if (random_.below(++seen) > 0) continue;
    const auto any = workers_on(node)[random_.below(workers_on(node).size())];
    drawn = {any == worker_of(piece) ? worker : any, amount};
  }
  return drawn;
}

/// Puts the piece there, and others elsewhere to make room. After false, the caller must undo.
bool Packing::force(PieceId piece, Spot spot, std::int32_t depth) {
  const auto vacated = worker_of(piece);
  put(piece, spot);
  return shed(spot.worker, piece, vacated, depth);
}

/// Brings the worker back within the limit, at the least loss that it finds.
bool Packing::shed(std::int32_t worker, PieceId newcomer, std::int32_t vacated, std::int32_t depth) {
  if (room(worker) >= 0) return true;
  const auto first = victims_.size();
  gather_victims(worker, newcomer, vacated);
  const auto loss = keep_cheapest_victims(first, -room(worker));

  // A piece that has no room elsewhere may yet make some there, more cheaply.
  if (depth > 0 && room(worker) < 0) {
    PieceId piece = pieces_of(worker)[random_.below(pieces_of(worker).size())];
    for (auto draws = kPiecesDrawn; draws > 0 && (piece == newcomer || weight(piece) < -room(worker));
         --draws)
      piece = pieces_of(worker)[random_.below(pieces_of(worker).size())];
    Spot spot = any_spot(piece, 1);
    if (spot.worker == kNowhere && !may_be_loose(piece) && vacated != kLoose && vacated != worker)
      spot = {vacated, holdings_->amount(piece, node_of(vacated))};
    const Mark before = mark();
    const auto had = local_;
    if (piece != newcomer && spot.worker != kNowhere && force(piece, spot, depth - 1) &&
        shed(worker, newcomer, vacated, 0) && had - local_ <= loss) {
      victims_.resize(first);
      return true;
    }
    undo(before);
  }
  for (auto at = first; at < victims_.size() && room(worker) < 0; ++at) {
    const PieceId piece = victims_[at].piece;
    if (const Spot spot = spot_with_room(piece, vacated); spot.worker != kNowhere) put(piece, spot);
  }
  victims_.resize(first);
  return room(worker) >= 0;
}

/// Moves away some of the worker's pieces that lose nothing by it, and lists some that would.
void Packing::gather_victims(std::int32_t worker, PieceId newcomer, std::int32_t vacated) {
  const auto& pieces = workers_[worker].pieces;
  const auto first = victims_.size();
  auto at = random_.below(pieces.size());
  std::int64_t listed = 0;
  ++listings_;
  // The last piece takes a leaver's place, so one may be met twice. It is listed only once.
  for (auto left = pieces.size(); left > 0 && room(worker) < 0; --left) {
    at = (at == 0 ? pieces.size() : at) - 1;
    const PieceId piece = pieces[at];
    if (piece == newcomer || std::exchange(pieces_[piece].listing, listings_) == listings_) continue;
    const Spot spot = spot_with_room(piece, vacated);
    if (spot.worker == kNowhere) continue;
    if (spot.local >= local_of(piece)) {
      put(piece, spot);
      continue;
    }
    victims_.push_back({piece, local_of(piece) - spot.local});
    listed += weight(piece);
    if (victims_.size() - first >= kVictimsCompared && listed / 2 >= -room(worker)) break;
  }
}

/// Cuts the list to victims that weigh `excess` together, and returns their loss: the greatest if none do.
/// They are those that lose the least for their weight, and then the one that covers the rest most cheaply.
std::int64_t Packing::keep_cheapest_victims(std::size_t first, std::int64_t excess) {
  const auto victims = std::span(victims_).subspan(first);
  auto least = std::numeric_limits<std::int64_t>::max();
  if (excess <= 0) return least;
  std::ranges::sort(victims, {}, [&](const Victim& victim) {
    return std::pair(static_cast<double>(victim.loss) / static_cast<double>(weight(victim.piece)),
                     victim.piece);
  });
  effort_->spend(4 * std::ssize(victims));
  std::size_t kept = 0;
  std::size_t last = 0;
  std::int64_t loss = 0;
  for (std::size_t taken = 0; taken < victims.size() && excess > 0 && loss < least; ++taken) {
    for (auto at = taken; at < std::min(victims.size(), taken + kVictimsCompared); ++at) {
      if (weight(victims[at].piece) < excess || loss + victims[at].loss >= least) continue;
      least = loss + victims[at].loss;
      kept = taken + 1;
      last = at;
    }
    loss += victims[taken].loss;
    excess -= weight(victims[taken].piece);
  }
  if (kept > 0) victims[kept - 1] = victims[last];
  victims_.resize(first + kept);
  return least;
}

}  // namespace raddle
