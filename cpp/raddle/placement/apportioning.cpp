#include "raddle/placement/apportioning.hpp"

#include <algorithm>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "raddle/placement/dealing.hpp"
#include "raddle/placement/offers.hpp"

namespace raddle {
namespace {

// Fewer blocks or pieces than this are searched in about a millisecond.
constexpr std::int32_t kFewestApportioned = 4096;

// A block in fixed point. Any number of holders up to 16 divides it.
constexpr std::int32_t kOneBlock = 720'720;

// With more than one part in this many out of reach, some workers are better placed for their racks.
constexpr std::int64_t kOutOfReachOneIn = 25;

// Where most of the weight is in pieces that are large for their few holders, only a search makes them fit.
constexpr std::int64_t kFinePartsInAShare = 10;

/// What the data asks of an open node, which is one that may have workers. It is in blocks, or in weight.
struct Claim {
  std::int64_t held = 0;
  std::int64_t sole = 0;      ///< What no other open node could serve as well.
  std::int64_t expected = 0;  ///< With the rest split evenly among holders. Blocks are in fixed point here.
};

/// Adds the workers that sole holders need and have room for. Returns false if the draft refuses one.
bool add_for_sole_holders(Draft& draft, std::span<const Claim> claims, std::int64_t share) {
  for (const NodeId node : draft.candidates()) {
    while (share * draft.added_on(node) < claims[node].sole && draft.room_on(node) > 0) {
      if (!draft.can_add(node)) return false;
      draft.add(node);
    }
  }
  return true;
}

/// Adds workers in the greedy search's order, with claims in place of its trials, until their nodes hold
/// `wanted` for them. Returns whether it got that far.
bool add_by_claims(Draft& draft, std::span<const Claim> claims, std::int64_t share, std::int64_t wanted) {
  Offers offers(draft);
  const auto offer = [&](NodeId node) {
    const auto gain = std::min(share, claims[node].held - share * draft.added_on(node));
    if (gain > 0 && draft.room_on(node) > 0)
      offers.push({gain, -draft.added_on(node), claims[node].expected, -node});
  };
  for (const NodeId node : draft.candidates()) {
    wanted -= std::min(claims[node].held, share * draft.added_on(node));
    offer(node);
  }
  while (wanted > 0) {
    const auto best = offers.take();
    if (!best) return false;
    wanted -= best->gain;
    draft.add(best->node());
    offer(best->node());
  }
  return true;
}

/// The claims of blocks that count alike.
class BlockClaims {
 public:
  /// `workers` is by node, and above 0 for the open ones.
  BlockClaims(const ReplicaIndex& locality, std::span<const std::int32_t> workers)
      : locality_(&locality), claims_(workers.size()), part_(locality.block_count()) {
    for (BlockId block = 0; block < std::ssize(part_); ++block) {
      const auto nodes = locality.nodes_of(block);
      std::int32_t holders = 0;
      for (const NodeId node : nodes) holders += static_cast<std::int32_t>(workers[node] > 0);
      const auto part = part_[block] = kOneBlock / std::max(1, holders);
      for (const NodeId node : nodes) {
        claims_[node].expected += part;
        claims_[node].sole += static_cast<std::int64_t>(holders == 1);
      }
      shared_ += static_cast<std::int32_t>(holders > 1);
    }
    for (NodeId node = 0; node < std::ssize(claims_); ++node)
      claims_[node].held = std::ssize(locality.blocks_on(node));
  }

  [[nodiscard]] std::span<const Claim> by_node() const { return claims_; }

  /// No more blocks can be node-local with so many workers on each of the open nodes.
  [[nodiscard]] std::int64_t within_reach(std::span<const std::int32_t> workers, std::int64_t share) const {
    std::int64_t reachable = shared_;
    std::int64_t fillable = 0;
    for (NodeId node = 0; node < std::ssize(claims_); ++node) {
      reachable += std::min(claims_[node].sole, share * workers[node]);
      fillable += std::min(claims_[node].held, share * workers[node]);
    }
    return std::min(reachable, fillable);
  }

  /// By block, its node. Each goes to the holder with the most seats beyond what is still expected there, so
  /// all fill up together and few blocks are left unseated.
  std::vector<NodeId> deal(std::span<const std::int32_t> workers, std::int32_t share) && {
    constexpr auto kFull = std::numeric_limits<std::int64_t>::min() / 2;
    std::vector<std::int32_t> spare(workers.size());
    std::vector<std::int64_t> surplus(workers.size(), kFull);
    for (NodeId node = 0; node < std::ssize(workers); ++node) {
      spare[node] = share * workers[node];
      if (spare[node] > 0) surplus[node] = std::int64_t{spare[node]} * kOneBlock - claims_[node].expected;
    }
    std::vector<NodeId> node_of = std::move(part_);  // Each part is read just before it is replaced.
    for (BlockId block = 0; block < std::ssize(node_of); ++block) {
      const auto part = node_of[block];
      NodeId best = Matching::kUnseated;
      auto most = kFull / 2;
      for (const NodeId node : locality_->nodes_of(block)) {
        const auto here = surplus[node] += part;
        best = here > most ? node : best;
        most = std::max(most, here);
      }
      node_of[block] = best;
      if (best != Matching::kUnseated) surplus[best] = --spare[best] == 0 ? kFull : most - kOneBlock;
    }
    return node_of;
  }

 private:
  const ReplicaIndex* locality_;
  std::vector<Claim> claims_;
  std::vector<std::int32_t> part_;  // By block, what each holder expects of it.
  std::int32_t shared_ = 0;         // The blocks that several open nodes hold.
};

/// It adds no more workers than the blocks need, so that the others are free to serve racks.
std::optional<Matching> try_for_all_blocks(Draft& draft, const ReplicaIndex& locality, std::int32_t share,
                                           Effort& effort) {
  std::vector<std::int32_t> workers(draft.cluster().size());
  for (const NodeId node : draft.candidates()) workers[node] = draft.room_on(node);
  BlockClaims claims(locality, workers);
  effort.spend(locality.block_count());
  const auto most = claims.within_reach(workers, share);
  if (!add_for_sole_holders(draft, claims.by_node(), share) ||
      !add_by_claims(draft, claims.by_node(), share, most))
    return std::nullopt;

  for (const NodeId node : draft.candidates()) workers[node] = draft.added_on(node);
  if (std::ranges::any_of(draft.candidates(), [&](NodeId node) { return workers[node] == 0; }))
    claims = BlockClaims(locality, workers);
  if (claims.within_reach(workers, share) < most) return std::nullopt;

  Matching matching(locality.replicas(), std::move(claims).deal(workers, share), effort);
  effort.spend(locality.block_count());
  for (const NodeId node : draft.candidates()) matching.set_seats(node, share * workers[node]);
  matching.maximise();
  return matching.size() == most ? std::optional(std::move(matching)) : std::nullopt;
}

/// The claims of pieces. Only the open nodes that have the most of a piece have a claim to it.
struct PieceClaims {
  PieceClaims(const Holdings& holdings, const Draft& draft) : by_node(draft.cluster().size()) {
    std::vector<std::int64_t> open(by_node.size());
    for (const NodeId node : draft.candidates()) open[node] = 1;
    most_in_first.reserve(holdings.pieces().size() + 1);
    const auto share = holdings.limit().mean;
    const auto all = share * draft.remaining();
    std::int64_t out_of_reach = 0;
    std::int64_t coarse = 0;
    for (PieceId piece = 0; piece < holdings.pieces().size() && can_be_dealt; ++piece) {
      const auto row = holdings.of(piece);
      std::int64_t most = 0;
      for (const auto& [amount, node] : row) most = std::max(most, amount * open[node]);
      const auto claims = [&](const Holdings::Holding& holding) {
        return static_cast<std::int64_t>(holding.amount == most) * open[holding.id];
      };
      std::int64_t holders = 0;
      for (const auto& holding : row) holders += claims(holding);
      const auto weight = std::min(holdings.weight(piece), share);
      const auto part = weight / std::max<std::int64_t>(1, holders);
      const auto sole = weight * static_cast<std::int64_t>(holders == 1);
      for (const auto& holding : row) {
        const auto times = claims(holding);
        Claim& claim = by_node[holding.id];
        claim = {claim.held + times * weight, claim.sole + times * sole, claim.expected + times * part};
      }
      most_in_first.push_back(most_in_first.back() + most);
      out_of_reach += holders == 0 ? weight : 0;
      coarse += part > share / kFinePartsInAShare ? weight : 0;
      can_be_dealt = out_of_reach <= all / kOutOfReachOneIn && coarse <= all / 2;
    }
  }

  std::vector<Claim> by_node;
  std::vector<std::int64_t> most_in_first{0};  ///< By a count of pieces, a bound on their node-local bytes.
  bool can_be_dealt = true;                    ///< If not, the other members are incomplete.
};

std::optional<Packing> try_for_all_bytes(Draft& draft, const Holdings& holdings, const ReplicaIndex& locality,
                                         Effort& effort) {
  const Cluster& cluster = draft.cluster();
  const auto share = holdings.limit().mean;
  const PieceClaims claims(holdings, draft);
  effort.spend(holdings.entry_count());
  if (!claims.can_be_dealt || !add_for_sole_holders(draft, claims.by_node, share)) return std::nullopt;
  add_by_claims(draft, claims.by_node, share, std::numeric_limits<std::int64_t>::max());
  if (draft.remaining() > 0) return std::nullopt;

  Packing packing(holdings, cluster.size(), draft.added(), effort);
  std::int32_t worker = 0;
  for (const NodeId node : draft.candidates()) {
    for (auto left = draft.added_on(node); left > 0; --left) packing.relocate(worker++, node);
  }
  // Where dealing fails, it is the heavy pieces that find no room, so it is judged early as well.
  const auto negligible = claims.most_in_first.back() / kNegligibleByteOneIn;
  for (const auto count : {packing.piece_count() / 6, packing.piece_count()}) {
    deal_the_rest(packing, count, cluster, locality, effort);
    if (packing.local() < claims.most_in_first[count] - negligible) return std::nullopt;
  }
  return packing;
}

}  // namespace

std::optional<Matching> apportion_blocks(Draft& draft, const ReplicaIndex& locality, std::int32_t share,
                                         Effort& effort) {
  if (locality.block_count() < kFewestApportioned || draft.attracts()) return std::nullopt;
  auto matching = try_for_all_blocks(draft, locality, share, effort);
  if (!matching) draft.clear();
  return matching;
}

std::optional<Packing> apportion_bytes(Draft& draft, const Holdings& holdings, const ReplicaIndex& locality,
                                       Effort& effort) {
  if (holdings.pieces().size() < std::max(kFewestApportioned, draft.remaining()) || draft.attracts())
    return std::nullopt;
  auto dealt = try_for_all_bytes(draft, holdings, locality, effort);
  if (!dealt) draft.clear();
  return dealt;
}

}  // namespace raddle
