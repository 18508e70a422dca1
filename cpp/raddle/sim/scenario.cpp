#include "raddle/sim/scenario.hpp"

#include <algorithm>
#include <deque>
#include <map>

namespace raddle::sim {
namespace {

constexpr std::int64_t kStepsPerCheckpoint = 1024;

Cluster all_nodes(const WorldSettings& world) {
  Cluster cluster;
  for (const auto& site : world.sites) {
    cluster.set_site({.name = site.spec.name});
    for (Node node : site.nodes) {
      node.site = site.spec.name;
      cluster.set_node(std::move(node));
    }
  }
  return cluster;
}

/// The driver of a scenario.
class Run final : public Workload {
 public:
  Run(const Scenario& scenario, std::uint64_t seed, bool keeps_trace)
      : scenario_(scenario),
        allocator_(scenario.policy, scenario.world.site_specs(), silent_logger(), seed),
        world_(scenario.world, seed, *this, keeps_trace) {
    if (std::ranges::any_of(scenario.groups, [](const auto& plan) { return plan.tasks.has_value(); })) {
      cluster_ = all_nodes(scenario.world);
    }
    Random random(~seed);
    for (const auto& plan : scenario.groups) add_group(plan, random);
    for (const auto& fault : scenario.faults) world_.schedule(fault);
    world_.attach(allocator_, scenario.policy.idle_heartbeat);
  }

  Result play(const Checkpoint& checkpoint) {
    const Time end(scenario_.duration);
    for (std::int64_t steps = 0; !result_.finished && !result_.failure; ++steps) {
      if (steps % kStepsPerCheckpoint == 0) checkpoint();
      const bool stepped = world_.step(end);
      for (const auto& event : world_.take_events()) on_event(event);
      take_stock();
      if (!stepped) break;
    }
    return sum_up();
  }

 private:
  struct Group {
    const GroupPlan* plan;
    std::int32_t target;
    std::optional<TaskTimes> times;
    std::optional<TaskScheduler> scheduler;
    std::map<std::int32_t, std::vector<BlockId>> blocks_of;  // A job's, by worker.
    std::int32_t succeeded = 0;
    bool is_done = false;

    [[nodiscard]] bool is_job() const { return plan->spec.kind == GroupKind::kJob; }
    [[nodiscard]] bool has_end() const { return is_job() || scheduler; }
  };

  void add_group(const GroupPlan& plan, Random& random) {
    Group& group = groups_.emplace_back(&plan, plan.count);
    Near near;
    if (plan.tasks) {
      auto blocks = plan.tasks->blocks;
      if (!blocks) {
        blocks = std::make_shared<Blocks>(
            lay_out_blocks(cluster_, plan.tasks->count, plan.tasks->replicas, random));
      }
      group.times.emplace(*plan.tasks, blocks, cluster_);
      near = blocks;
    }
    const GroupId id = allocator_.add_group({}, plan.spec, plan.count, near);
    if (plan.tasks && !group.is_job()) group.scheduler.emplace(*group.times, world_, allocator_, id);
    for (const auto& change : plan.targets) {
      world_.at(Time(change.first), [this, id, target = change.second] { scale(id, target); });
    }
  }

  void scale(GroupId id, std::int32_t target) {
    if (groups_[id].is_done) return;
    groups_[id].target = target;
    allocator_.scale(world_.now(), id, target);
  }

  Behaviour behaviour_of(DriverId, const Action& launch) override {
    Group& group = groups_[launch.attempt.group];
    Behaviour behaviour = group.plan->behaviour;
    if (group.is_job() && group.times) {
      behaviour.run_time = group.times->time(launch.blocks, group.times->seat_of(launch.attempt, world_));
      group.blocks_of[launch.attempt.index] = launch.blocks;
    }
    return behaviour;
  }

  void on_end(const Process& process, std::int32_t status) override {
    Group& group = groups_[process.attempt.group];
    if (group.scheduler) group.scheduler->on_end(process.attempt);
    if (!group.is_job() || process.behaviour.saves()) return;
    if (status != 0) {
      result_.tasks.lost_seconds += seconds(world_.now() - process.started);
    } else if (group.times) {
      const Seat seat = group.times->seat_of(process.attempt, world_);
      for (const BlockId block : group.blocks_of.at(process.attempt.index)) {
        ++result_.tasks.runs.at(static_cast<std::size_t>(group.times->nearness(block, seat)));
      }
    }
  }

  void on_event(const Event& event) {
    if (event.kind > Event::Kind::kGroupFailed) return;  // The rest concern no group.
    Group& group = groups_[event.attempt.group];
    if (event.kind == Event::Kind::kGroupSucceeded) group.is_done = true;
    if (event.kind == Event::Kind::kGroupFailed) result_.failure = event.message;
    if (event.kind == Event::Kind::kWorkerEnded)
      group.succeeded = allocator_.status(event.attempt.group).succeeded;
    if (group.scheduler) group.scheduler->on_event(event);
  }

  /// Accounts for the time since the last step, and looks at where this one has left the groups.
  void take_stock() {
    const Duration elapsed = world_.now().time_since_epoch();
    ready_seconds_ += seconds(elapsed - result_.elapsed) * ready_;
    wanted_seconds_ += seconds(elapsed - result_.elapsed) * wanted_;
    saver_seconds_ += seconds(elapsed - result_.elapsed) * savers_;
    result_.elapsed = elapsed;

    ready_ = wanted_ = savers_ = 0;
    bool at_target = true;
    for (GroupId id = 0; id < std::ssize(groups_); ++id) {
      Group& group = groups_[id];
      if (group.scheduler && group.scheduler->is_done()) {
        scale(id, 0);
        group.is_done = true;
      }
      const std::int32_t ready = world_.recorder().ready(id);
      at_target &= ready + group.succeeded >= group.plan->count;
      if (group.plan->behaviour.saves() && !group.is_done)
        savers_ += group.target - (group.plan->spec.together ? 0 : group.succeeded);
      if (group.is_job()) continue;
      ready_ += std::min(ready, group.target);
      wanted_ += group.target;
    }
    if (at_target && !result_.time_to_target) result_.time_to_target = elapsed;
    result_.finished =
        std::ranges::any_of(groups_, &Group::has_end) &&
        std::ranges::all_of(groups_, [](const Group& each) { return each.is_done || !each.has_end(); });
  }

  Result sum_up() {
    for (GroupId id = 0; id < std::ssize(groups_); ++id) {
      if (allocator_.status(id).pending > 0) {
        result_.waiting += (result_.waiting.empty() ? "" : "\n") + groups_[id].plan->spec.name + ": " +
                           describe(allocator_.explain(id));
      }
      if (!groups_[id].scheduler) continue;
      const TaskTally& tally = groups_[id].scheduler->tally();
      std::ranges::transform(result_.tasks.runs, tally.runs, result_.tasks.runs.begin(), std::plus());
      result_.tasks.lost_seconds += tally.lost_seconds;
    }
    if (wanted_seconds_ > 0) result_.availability = ready_seconds_ / wanted_seconds_;
    result_.work = world_.work();
    if (saver_seconds_ > 0) result_.goodput = result_.work.kept / saver_seconds_;
    result_.tally = world_.recorder().tally(world_.now());
    result_.digest = world_.recorder().digest();
    result_.trace = world_.recorder().trace();
    return std::move(result_);
  }

  const Scenario& scenario_;
  Allocator allocator_;
  World world_;
  Cluster cluster_;
  std::deque<Group> groups_;
  Result result_;

  // Of services' workers: now, and summed over time.
  std::int32_t ready_ = 0;
  std::int32_t wanted_ = 0;
  double ready_seconds_ = 0;
  double wanted_seconds_ = 0;

  // The workers that save, and have work left, whether or not they run: now, and summed over time.
  std::int32_t savers_ = 0;
  double saver_seconds_ = 0;
};

}  // namespace

Result run(const Scenario& scenario, std::uint64_t seed, bool keeps_trace, const Checkpoint& checkpoint) {
  return Run(scenario, seed, keeps_trace).play(checkpoint);
}

}  // namespace raddle::sim
