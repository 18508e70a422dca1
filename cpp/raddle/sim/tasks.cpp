#include "raddle/sim/tasks.hpp"

#include <algorithm>
#include <utility>

#include "raddle/base/error.hpp"

namespace raddle::sim {

Blocks lay_out_blocks(const Cluster& cluster, std::int32_t count, std::int32_t replicas, Random& random) {
  check_count("blocks", count, kMaxBlocks);
  std::vector<Location> locations;
  for (const auto& node : cluster.nodes()) locations.push_back({{node.host}, node.rack});
  std::vector<std::int64_t> starts{0};
  std::vector<NodeId> placed;
  for (BlockId block = 0; block < count; ++block) {
    const auto first = placed.size();
    // A few draws find a node that suits. A cluster too small to have one takes any that is new.
    constexpr int kPickyDraws = 16;
    for (int draws = 0; std::cmp_less(placed.size() - first, std::min(replicas, cluster.size())); ++draws) {
      const auto held = std::span(placed).subspan(first);
      const bool is_picky = draws < kPickyDraws;
      NodeId node = random.below(cluster.size());
      if (is_picky && held.size() >= 2) {
        const auto rack = cluster.nodes_in(cluster.rack_of(held[1]));
        node = rack[random.below(rack.size())];
      }
      if (is_picky && held.size() == 1 && cluster.rack_of(node) == cluster.rack_of(held[0])) continue;
      if (std::ranges::find(held, node) == held.end()) placed.push_back(node);
    }
    starts.push_back(std::ssize(placed));
  }
  return {std::move(locations), std::move(starts), std::move(placed)};
}

Seat TaskTimes::seat_of(const Attempt& attempt, const World& world) const {
  if (const auto node = cluster_.find(attempt.site, attempt.host)) return {*node, cluster_.rack_of(*node)};
  const Cluster& present = world.manager(attempt.site).cluster();
  const auto racks = cluster_.racks_named(present.node(present.find(0, attempt.host).value()).rack);
  return {kNoNode, *std::ranges::find(racks, attempt.site, [&](RackId rack) {
            return cluster_.site_of(cluster_.nodes_in(rack).front());
          })};
}

Nearness TaskTimes::nearness(BlockId block, Seat seat) const {
  if (seat.node != kNoNode && locality_.on_node(block, seat.node)) return Nearness::kNode;
  return locality_.in_rack(block, seat.rack) ? Nearness::kRack : Nearness::kRemote;
}

Duration TaskTimes::time(BlockId block, Seat seat) const {
  const std::array slowdowns{1.0, settings_.rack_slowdown, settings_.remote_slowdown};
  auto scaled = settings_.time * slowdowns.at(static_cast<std::size_t>(nearness(block, seat)));
  if (const Blocks& blocks = locality_.blocks(); !blocks.count_alike() && blocks.total_bytes()) {
    const double mean = static_cast<double>(*blocks.total_bytes()) / blocks.size() + kOpeningWeight;
    scaled *= static_cast<double>(blocks.length(block) + kOpeningWeight) / mean;
  }
  return scaled < Duration::max() / 2 ? std::chrono::round<Duration>(scaled) : Duration::max();
}

Duration TaskTimes::time(std::span<const BlockId> blocks, Seat seat) const {
  std::vector<Time> free_at(std::clamp<std::size_t>(blocks.size(), 1, settings_.slots));
  for (const BlockId block : blocks) {
    Time& slot = *std::ranges::min_element(free_at);
    slot = after(slot, time(block, seat));
  }
  return std::ranges::max(free_at).time_since_epoch();
}

TaskScheduler::TaskScheduler(const TaskTimes& times, World& world, Allocator& allocator, GroupId group)
    : times_(times),
      world_(world),
      allocator_(allocator),
      group_(group),
      is_pending_(times.locality().block_count()),
      by_node_(times.cluster().size()),
      by_rack_(times.cluster().rack_count()),
      unfinished_(times.locality().block_count()) {
  for (BlockId block = 0; block < unfinished_; ++block) enqueue(block);
}

void TaskScheduler::on_event(const Event& event) {
  const Attempt& attempt = event.attempt;
  if (event.kind == Event::Kind::kWorkerReady || event.kind == Event::Kind::kWorkerResumed) {
    if (!world_.processes(attempt.site).contains(attempt.container)) return;
    Worker& worker = workers_[attempt.index];
    worker.seat = times_.seat_of(attempt, world_);
    worker.draining = false;
    feed(attempt.index);
  } else if (event.kind == Event::Kind::kWorkerDraining && workers_.contains(attempt.index)) {
    workers_.at(attempt.index).draining = true;
    feed(attempt.index);
  }
}

void TaskScheduler::on_end(const Attempt& attempt) {
  const auto entry = workers_.extract(attempt.index);
  if (entry.empty() || is_done()) return;
  const Worker& worker = entry.mapped();
  for (const auto& [block, began] : worker.running) {
    tally_.lost_seconds += seconds(world_.now() - began);
    enqueue(block);
  }
  for (const auto& [block, cost] : worker.results) {
    tally_.lost_seconds += seconds(cost);
    ++unfinished_;
    enqueue(block);
  }
  if (worker.running.empty() && worker.results.empty()) return;
  // In a step of its own, so that no task goes to a worker that dies at this instant too.
  world_.at(world_.now(), [this] {
    for (auto& [index, other] : workers_) {
      if (other.draining) continue;
      if (other.running.empty()) other.starved_since.reset();
      feed(index);
    }
  });
}

void TaskScheduler::enqueue(BlockId block) {
  is_pending_[block] = true;
  for (const NodeId node : times_.locality().nodes_of(block)) by_node_[node].push_back(block);
  times_.locality().for_each_rack(block, [&](RackId rack) { by_rack_[rack].push_back(block); });
  anywhere_.push_back(block);
}

std::optional<BlockId> TaskScheduler::take(std::vector<BlockId>& queue) {
  while (!queue.empty()) {
    const BlockId block = queue.back();
    queue.pop_back();
    if (!is_pending_[block]) continue;
    is_pending_[block] = false;
    return block;
  }
  return std::nullopt;
}

std::optional<BlockId> TaskScheduler::choose(std::int32_t index, Worker& worker) {
  if (const auto local = worker.seat.node == kNoNode ? std::nullopt : take(by_node_[worker.seat.node])) {
    worker.starved_since.reset();
    return local;
  }
  const Duration wait = times_.settings().locality_wait;
  if (!worker.starved_since) {
    worker.starved_since = world_.now();
    for (const Time time : {after(world_.now(), wait), after(after(world_.now(), wait), wait)}) {
      world_.at(time, [this, index] {
        if (workers_.contains(index) && !workers_.at(index).draining) feed(index);
      });
    }
  }
  const Duration waited = world_.now() - *worker.starved_since;
  if (waited < wait) return std::nullopt;
  if (const auto near = take(by_rack_[worker.seat.rack])) return near;
  return waited - wait < wait ? std::nullopt : take(anywhere_);
}

void TaskScheduler::feed(std::int32_t index) {
  Worker& worker = workers_.at(index);
  if (worker.draining) {
    if (!worker.running.empty()) return;
    const Duration moving = worker.results.empty() ? Duration::zero() : times_.settings().migration.value();
    return world_.at(after(world_.now(), moving), [this, index] { retire(index); });
  }
  while (std::ssize(worker.running) < times_.settings().slots) {
    const auto block = choose(index, worker);
    if (!block) return;
    worker.running[*block] = world_.now();
    const Duration time = times_.time(*block, worker.seat);
    world_.at(after(world_.now(), time), [this, index, block] { finish(index, *block); });
  }
}

void TaskScheduler::finish(std::int32_t index, BlockId block) {
  if (!workers_.contains(index)) return;
  Worker& worker = workers_.at(index);
  const Time began = worker.running.extract(block).mapped();
  if (times_.settings().migration) worker.results.push_back({block, world_.now() - began});
  ++tally_.runs.at(static_cast<std::size_t>(times_.nearness(block, worker.seat)));
  --unfinished_;
  feed(index);
}

void TaskScheduler::retire(std::int32_t index) {
  const auto found = workers_.find(index);
  if (found == workers_.end() || !found->second.draining || !found->second.running.empty()) return;
  auto& results = found->second.results;
  std::vector<Worker*> heirs;
  for (auto& [_, other] : workers_) {
    if (!other.draining) heirs.push_back(&other);
  }
  if (heirs.empty() && !results.empty()) {
    return world_.at(after(world_.now(), std::chrono::seconds(1)), [this, index] { retire(index); });
  }
  for (const Result& result : std::exchange(results, {})) {
    heirs[result.block % heirs.size()]->results.push_back(result);
  }
  allocator_.acknowledge(world_.now(), group_, index);
}

}  // namespace raddle::sim
