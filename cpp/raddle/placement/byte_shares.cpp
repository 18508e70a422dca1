#include "raddle/placement/byte_shares.hpp"

#include <algorithm>
#include <vector>

#include "raddle/placement/apportioning.hpp"
#include "raddle/placement/bound.hpp"
#include "raddle/placement/dealing.hpp"
#include "raddle/placement/packing_search.hpp"

namespace raddle {

ByteShares::ByteShares(const Cluster& cluster, const ReplicaIndex& locality, std::int32_t workers,
                       Effort& effort)
    : cluster_(cluster),
      locality_(locality),
      workers_(workers),
      effort_(effort),
      holdings_(locality, Holdings::Unit::kBytes, workers) {}

bool ByteShares::apportion(Draft& draft) {
  packing_ = apportion_bytes(draft, holdings_, locality_, effort_);
  if (packing_) enough_ = packing_->local();
  return packing_.has_value();
}

void ByteShares::add_greedily(Draft& draft) {
  holdings_.index_by_node();
  pack_greedily(packing_.emplace(holdings_, cluster_.size(), workers_, effort_), draft, effort_);
}

void ByteShares::improve(Draft& draft, const Freedom& freedom) {
  std::vector<std::int32_t> on_node(cluster_.size());
  for (NodeId node = 0; node < cluster_.size(); ++node) on_node[node] = draft.workers_on(node);
  packing_->relocate_to(on_node);
  const auto ceiling = quick_bound(cluster_, holdings_, freedom);
  enough_ = ceiling - ceiling / kNegligibleByteOneIn - packing_->bytes_in_crumbs();
  settle(&draft);
}

/// The search is quickest with most remote pieces left loose. If they then displace local ones, it goes on
/// with every piece in place that is not sure to find room.
void ByteShares::settle(Draft* draft) {
  Packing& packing = *packing_;
  holdings_.index_by_node();
  improve_packing(packing, draft, enough_, effort_);
  const auto hoped = packing.local();
  deal_the_rest(packing, packing.searched(), cluster_, locality_, effort_);
  packing.keep_pieces_above(packing.limit().most - packing.limit().mean);
  if (packing.local() >= hoped - hoped / kNegligibleByteOneIn) return;
  improve_packing(packing, draft, std::min(enough_, hoped), effort_);
  deal_the_rest(packing, packing.searched(), cluster_, locality_, effort_);
}

Assignment ByteShares::assign(std::span<const NodeId> node_of) {
  Packing& packing = packing_ ? *packing_ : packing_.emplace(holdings_, cluster_.size(), workers_, effort_);
  std::vector<std::int32_t> on_node(cluster_.size());
  for (const NodeId node : node_of) {
    if (node != kNoNode) ++on_node[node];
  }
  if (packing.relocate_to(on_node)) settle(nullptr);
  deal_the_rest(packing, packing.piece_count(), cluster_, locality_, effort_);
  even_out(packing, effort_);

  // The packing's workers differ from the plan's only in their order.
  std::vector<std::int32_t> in_plan(workers_);
  std::int32_t unplaced = 0;
  for (std::int32_t worker = 0; worker < workers_; ++worker) {
    if (const NodeId node = node_of[worker]; node != kNoNode) {
      in_plan[packing.workers_on(node)[--on_node[node]]] = worker;
      continue;
    }
    while (packing.node_of(unplaced) != kNoNode) ++unplaced;
    in_plan[unplaced++] = worker;
  }
  Assignment result;
  result.worker_of.resize(locality_.block_count());
  for (PieceId piece = 0; piece < packing.piece_count(); ++piece) {
    for (const BlockId block : holdings_.pieces().blocks_of(piece))
      result.worker_of[block] = in_plan[packing.worker_of(piece)];
  }
  for (BlockId block = 0; block < locality_.block_count(); ++block) {
    if (const NodeId node = node_of[result.worker_of[block]]; node != kNoNode)
      result.reach += locality_.reach(block, node);
  }
  return result;
}

}  // namespace raddle
