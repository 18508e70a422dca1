#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "raddle/allocator/demand/rules.hpp"
#include "raddle/allocator/demand/trades.hpp"

namespace raddle::allocation {
namespace {

// Among workers with no block on the node, this many are compared by this many blocks for the rack.
constexpr std::int32_t kWorkersSampled = 32;
constexpr std::size_t kBlocksSampled = 8;

// Of the blocks on a granted node, enough for this many workers are looked at, and at least this many.
constexpr std::size_t kSharesOnNode = 4;
constexpr std::size_t kBlocksOnNode = 64;

bool admits(const Demand& demand, const Cohort& cohort, NodeId node, const TagCounts& tags) {
  return !demand.avoids(cohort, node) && demand.formation.admits(node, cohort.stage) &&
         demand.needs.evaluator(cohort.stage).allows(node, tags);
}

/// Blocks on the node whose workers have left their planned host. A job that runs in waves has so many that
/// a pass over all of them for each grant would be quadratic.
std::vector<BlockId> off_plan_blocks(Demand& demand, NodeId node) {
  const auto& worker_of = demand.shares.worker_of();
  if (worker_of.empty() || demand.waiting.cohorts().empty()) return {};
  const auto layout = demand.cluster().layout_version();
  if (std::exchange(demand.unfinished_layout, layout) != layout) demand.unfinished_on.clear();
  const auto all = demand.needs.replicas()->blocks_on(node);
  auto& blocks = demand.unfinished_on.try_emplace(node, all.begin(), all.end()).first->second;
  const auto enough = std::max(kBlocksOnNode, kSharesOnNode * worker_of.size() / demand.group.target());
  std::vector<BlockId> found;
  auto kept = blocks.begin();
  auto next = blocks.begin();
  for (; next != blocks.end() && found.size() < enough; ++next) {
    if (demand.waiting.is_off_plan(worker_of[*next])) {
      found.push_back(*next);
    } else if (demand.group.succeeded().contains(worker_of[*next])) {
      continue;
    }
    *kept++ = *next;
  }
  blocks.erase(kept, next);
  return found;
}

/// Of the workers that have left their planned host, the one with most data on the node.
std::optional<WorkerIndex> with_most_data_on(Demand& demand, NodeId node, const TagCounts& tags) {
  std::map<WorkerIndex, std::int64_t> local;
  for (const BlockId block : off_plan_blocks(demand, node))
    local[demand.shares.worker_of()[block]] += demand.needs.replicas()->pull_of(block, node);
  std::optional<WorkerIndex> best;
  std::int64_t most = 0;
  for (const auto& [worker, count] : local) {
    if (count <= most || !admits(demand, demand.waiting.at(worker).cohort.value(), node, tags)) continue;
    best = worker;
    most = count;
  }
  return best;
}

/// The cohort's worker that the node's rack suits best, of those that have waited longest.
WorkerIndex best_in_rack(const Demand& demand, const WaitList::Workers& workers, NodeId node) {
  const ReplicaIndex* replicas = demand.needs.replicas();
  WorkerIndex best = *workers.begin();
  std::int64_t most = 0;
  std::int32_t sampled = 0;
  for (auto worker = workers.begin();
       replicas != nullptr && worker != workers.end() && sampled < kWorkersSampled; ++worker, ++sampled) {
    const auto blocks = demand.shares.of(*worker);
    const auto count = std::ranges::count_if(
        blocks.first(std::min(blocks.size(), kBlocksSampled)),
        [&](BlockId block) { return replicas->in_rack(block, demand.cluster().rack_of(node)); });
    if (count <= most) continue;
    best = *worker;
    most = count;
  }
  return best;
}

std::optional<WorkerIndex> best_suited(Demand& demand, const Offer& offer, const TagCounts& tags) {
  const NodeId node = offer.node;
  const WaitList& waiting = demand.waiting;
  if (const auto planned = waiting.planned().find(node); planned != waiting.planned().end()) {
    for (const WorkerIndex worker : planned->second) {
      if (admits(demand, waiting.at(worker).cohort.value(), node, tags)) return worker;
    }
  }
  if (const auto worker = with_most_data_on(demand, node, tags)) return worker;

  const auto asker = offer.asked_for ? waiting.cohorts().find(*offer.asked_for) : waiting.cohorts().end();
  if (asker != waiting.cohorts().end() && admits(demand, asker->first, node, tags))
    return best_in_rack(demand, asker->second, node);
  for (const auto& [cohort, workers] : waiting.cohorts()) {
    const bool will_do = cohort.rung == Rung::kAnywhere ||
                         (demand.needs.blocks() == nullptr && demand.needs.tasks_on()[node] > 0);
    if (will_do && admits(demand, cohort, node, tags)) return best_in_rack(demand, workers, node);
  }
  return std::nullopt;
}

/// The worker for a node that is open only because others in its domain are being replaced.
std::optional<WorkerIndex> in_place_of_leavers(Demand& demand, const Offer& offer) {
  auto leavers = leavers_of(demand, offer.node);
  if (leavers.empty() || std::ranges::count(leavers, offer.node, &Container::node) > 0) return std::nullopt;
  // A service's place is for any of its workers. That of a job's attempt is for the next attempt.
  const auto wait_of = [&](const Container* leaver) { return demand.waiting.find(leaver->attempt().index); };
  std::vector<const Container*> waiting;
  std::ranges::copy_if(leavers, std::back_inserter(waiting), wait_of);
  std::erase_if(leavers, wait_of);
  if (const auto worker = best_suited(demand, offer, tags_without(demand, leavers))) return worker;
  for (const Container* leaver : waiting) {
    leavers.push_back(leaver);
    if (admits(demand, wait_of(leaver)->cohort.value_or(Cohort{}), offer.node, tags_without(demand, leavers)))
      return leaver->attempt().index;
    leavers.pop_back();
  }
  return std::nullopt;
}

/// Trades the worker's blocks that are not on the node for those of off-plan workers that are. A worker keeps
/// its blocks from its first launch on.
void trade_blocks(Demand& demand, WorkerIndex worker, NodeId node) {
  if (demand.worker(worker).attempts > 0) return;
  const ReplicaIndex* replicas = demand.needs.replicas();
  const auto is_local = [&](BlockId block) {
    return replicas->on_node(block, node) &&
           replicas->bytes_on_holder(block, node) == replicas->blocks().length(block);
  };
  if (std::ranges::all_of(demand.shares.of(worker), is_local)) return;
  auto offered = off_plan_blocks(demand, node);
  std::erase_if(offered, [&](BlockId block) {
    const WorkerIndex partner = demand.shares.worker_of()[block];
    if (partner == worker || demand.worker(partner).attempts > 0) return true;
    if (demand.waiting.is_off_plan(worker)) return false;
    // One that waits for a fallback's host has yet to try its plan, so it trades only with others off theirs.
    const Wait& wait = demand.waiting.at(partner);
    return !wait.rung && wait.host != kNoNode;
  });
  demand.shares.move(trades_for(worker, node, offered, *replicas, demand.shares, demand.group.target()));
}

}  // namespace

std::optional<WorkerIndex> match(Demand& demand, const Offer& offer) {
  std::optional<WorkerIndex> worker;
  if (offer.node != kNoNode && demand.nodes.may_use(offer.node) && !demand.has_unknown_counts()) {
    worker = best_suited(demand, offer, demand.nodes.tags());
    if (!worker) worker = in_place_of_leavers(demand, offer);
  }
  if (worker) {
    trade_blocks(demand, *worker, offer.node);
    demand.formation.add(offer.node);
  } else if (offer.asked_for &&
             (offer.node == kNoNode || !demand.needs.loosest().allows(offer.node, demand.nodes.tags()))) {
    demand.must_name_hosts = true;
  }
  return worker;
}

}  // namespace raddle::allocation
