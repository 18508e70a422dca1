#include <algorithm>
#include <stdexcept>

#include "raddle/allocator/step.hpp"

namespace raddle::allocation {
namespace {

void require(bool holds, const Group& group, const char* what) {
  if (!holds) throw std::logic_error("in " + group.spec().name + ", it is not so that " + what);
}

void check_worker(const Demand& demand, const Worker& worker) {
  const Group& group = demand.group;
  const Container* container = worker.container.get();
  require(group.wants_container(worker) == (demand.waiting.find(worker.index) != nullptr), group,
          "a worker waits just when it wants a container");
  require(container != nullptr || ((!worker.held || group.gang()) && group.is_member(worker.index)), group,
          "a worker that leaves, or holds its next container, has one");
  require(container == nullptr || (worker.state == container->state() && !container->has_ended()), group,
          "a worker is in its container's state");
  const bool needs_timer = worker.state == WorkerState::kBackingOff || worker.state == WorkerState::kStopping;
  require(!needs_timer || worker.wake_at != kNever, group, "a back-off and an ending container have timers");
  const auto is_its_own = [&](BlockId block) { return demand.shares.worker_of()[block] == worker.index; };
  require(std::ranges::all_of(demand.shares.of(worker.index), is_its_own), group,
          "a worker's blocks name it as their worker");
}

/// By tag and node. A cancelled group's containers may outlast the adding of another of its name.
using Tagged = std::map<std::pair<std::string, NodeId>, std::int32_t>;

void check_group(const Demand& demand, Tagged& tagged) {
  const Group& group = demand.group;
  std::int64_t members = std::ssize(group.succeeded());
  std::int64_t placed = members;
  std::size_t blocks = 0;
  std::int32_t held = 0;
  std::map<WorkerState, std::int32_t> counts;
  for (const auto& [index, worker] : group.workers()) {
    check_worker(demand, worker);
    ++counts[worker.state];
    held += worker.held ? 1 : 0;
    members += group.is_member(index) ? 1 : 0;
    placed += group.is_member(index) && worker.container ? 1 : 0;
    blocks += demand.shares.of(index).size();
    for (const Container* container : {worker.container.get(), worker.held.get()}) {
      if (container != nullptr) ++tagged[{group.spec().name, container->node()}];
    }
  }
  for (const auto& [index, _] : group.succeeded()) blocks += demand.shares.of(index).size();
  std::size_t filed = demand.waiting.unfiled().size();
  for (const auto& [_, workers] : demand.waiting.planned()) filed += workers.size();
  for (const auto& [_, workers] : demand.waiting.cohorts()) filed += workers.size();

  for (const auto& [state, count] : counts)
    require(group.count(state) == count, group, "the workers are counted");
  require(placed == group.placed(), group, "the placed workers are counted");
  require(filed == demand.waiting.all().size(), group, "each waiting worker is filed once");
  require(!knows_cluster(demand.sessions) || demand.owed() <= std::ssize(demand.waiting.all()), group,
          "no more is asked for than is waited for");
  const bool has_target = group.keeps_surplus() ? members >= group.target() : members == group.target();
  require(group.failure() || has_target, group, "the workers add up to the target");
  require(group.failure() || !group.is_job() || blocks == demand.shares.worker_of().size(), group,
          "each block has one worker");
  require(!group.gang() || group.gang()->held() == held, group, "a gang's held containers are counted");
}

}  // namespace

void check_invariants(const State& state) {
  std::size_t of_workers = 0;
  Tagged tagged;
  for (const Demand& demand : state.demands) check_group(demand, tagged);
  for (const auto& [_, count] : tagged) of_workers += count;
  Tagged tags;
  for (const auto& [tag, column] : state.nodes.tags().own.columns) {
    for (NodeId node = 0; node < state.nodes.cluster().size(); ++node) {
      if (column.on_node(node) != 0) tags[{tag, node}] = column.on_node(node);
    }
  }
  if (tags != tagged) throw std::logic_error("the tags do not count the containers");
  std::size_t indexed = 0;
  for (SiteId site = 0; site < std::ssize(state.sessions); ++site)
    indexed += state.groups.containers_in(site).size();
  if (indexed != of_workers) throw std::logic_error("a container has no worker");
}

}  // namespace raddle::allocation
