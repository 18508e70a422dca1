// Random faults against the allocator. It is judged by what the world saw, not by its own records.
// RADDLE_SOAK_SEEDS sets how many seeds are run and RADDLE_SOAK_FIRST the first. A single seed prints its
// trace.

#include <gtest/gtest.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <map>
#include <set>

#include "raddle/placement/parallel.hpp"
#include "soak_plan.hpp"

namespace raddle::soak {
namespace {

using sim::Process;

/// From the last fault's end to every service being at its target. A surplus worker drains for 2 min.
constexpr Duration kRecovery = 150s;

/// Jobs may need twelve waves of 20 s more, and gangs a few turns at gathering.
constexpr Time kEnd = kCalm + kRecovery + 600s;

/// How long a container may sit unused once the faults are over.
constexpr Duration kLongestIdle = 60s;

/// How long a stop takes while all messages arrive: news of the loss, and then a node that is slow to kill.
constexpr Duration kLongestStop = 30s;

using Place = std::pair<SiteId, std::string>;  // A host or a container.
using WorkerId = std::pair<GroupId, std::int32_t>;

void require(bool holds, std::string_view fault, const std::string& subject) {
  if (!holds) throw std::logic_error(std::string(fault) + ": " + subject);
}

class Soak final : public sim::Workload {
 public:
  Soak(std::uint64_t seed, bool keeps_trace)
      : plan_(Planner(seed).draw()),
        random_(~seed),
        allocator_(plan_.policy, plan_.world.site_specs(), silent_logger(), seed),
        world_(plan_.world, seed, *this, keeps_trace) {
    for (const auto& group : plan_.groups) targets_.push_back(group.count);
    add_groups();
    for (const auto& fault : plan_.faults) world_.schedule(fault);
    world_.attach(allocator_, plan_.policy.idle_heartbeat);
    for (int moves = random_.below(8); moves > 0; --moves) {
      world_.at(Time(up_to(kFaultsStop.time_since_epoch())), [this] { move_driver(); });
    }
    if (random_.chance(0.15)) close_at_ = Time(up_to(kFaultsStop.time_since_epoch()));
    world_.at(close_at_, [] {});
    world_.at(kCalm, [this] { exclude_by_scheduler({}); });
    world_.at(kCalm + kRecovery, [this] { check_services_at_target(); });
  }

  void play() {
    while (world_.step(kEnd)) {
      if (!driver_runs()) {
        cut_off_until_ = std::max(cut_off_until_, world_.now() + 40s);
        continue;
      }
      note_ended_applications();
      check_renewals();
      if (has_given_up()) return;
      check_step();
      check_for_leaks();
      if (world_.now() >= close_at_) return close();
    }
    check_services_at_target();
    check_all_is_settled();
  }

  [[nodiscard]] const sim::World& world() const { return world_; }

 private:
  Duration up_to(Duration most) { return Duration(random_.below(most.count())); }
  [[nodiscard]] bool is_job(GroupId group) const { return plan_.groups[group].spec.kind == GroupKind::kJob; }
  [[nodiscard]] bool is_gang(GroupId group) const { return plan_.groups[group].spec.together; }
  [[nodiscard]] GroupId groups() const { return static_cast<GroupId>(plan_.groups.size()); }
  [[nodiscard]] SiteId sites() const { return static_cast<SiteId>(plan_.recovers.size()); }

  [[nodiscard]] bool driver_runs() const { return !is_away_ && !world_.is_driver_suspended(); }

  /// Whether a site that the targets count on was silent for so long that the application has ended there.
  [[nodiscard]] bool has_given_up() const {
    for (SiteId site = 0; site < sites(); ++site) {
      if (!allocator_.has_ended(site) || !plan_.recovers[site]) continue;
      const bool was_over = ended_in_faults_.contains(site) && !may_renew_;
      require(was_over || world_.now() < kCalm + 5s, "gave up on a site that answers",
              plan_.world.sites[site].spec.name);
      return true;
    }
    return false;
  }

  template <typename Test>
  [[nodiscard]] std::int32_t count_processes(Test test) const {
    std::int32_t count = 0;
    for (SiteId site = 0; site < sites(); ++site) {
      for (const auto& [_, process] : world_.processes(site)) count += static_cast<int>(test(process));
    }
    return count;
  }

  // The driver.

  void add_groups() {
    for (const auto& group : plan_.groups) {
      const GroupId id = allocator_.add_group(world_.now(), group.spec, group.count, group.near);
      if (cancelled_.contains(id)) allocator_.cancel(world_.now(), id);
    }
  }

  void move_driver() {
    if (!driver_runs() || is_closing_) return;
    const GroupId group = random_.below(groups());
    const auto workers = allocator_.workers(group);
    const int move = random_.below(11);
    if (move == 0) {
      kill_driver();
    } else if (move == 1) {
      exclude_by_scheduler({"n" + std::to_string(random_.below(6))});
    } else if (move == 8) {
      suspend_driver();
    } else if (move > 8) {
      cut_off_a_node();
    } else if (failed_.contains(group)) {
      return;
    } else if (move == 2 && random_.chance(0.2)) {
      allocator_.cancel(world_.now(), group);
      cancelled_.insert(group);
      failed_.insert(group);
    } else if (move < 5 && !is_job(group)) {
      targets_[group] = random_.below(plan_.groups[group].most + 1);
      const auto& near = plan_.groups[random_.below(groups())].near;
      allocator_.scale(world_.now(), group, targets_[group],
                       random_.chance(0.3) ? std::optional(near) : std::nullopt);
    } else if (!workers.empty()) {
      end_worker(workers[random_.below(workers.size())].attempt, move == 7);
    }
  }

  /// It is named twice, and may be leaving already. Unless it is replaced, the target falls by one at most.
  void end_worker(const Attempt& victim, bool drains) {
    const std::vector twice{victim.index, victim.index};
    const bool replace = is_job(victim.group) || random_.chance(0.6);
    if (drains) {
      allocator_.drain_workers(world_.now(), victim.group, twice, replace, up_to(20s));
    } else {
      allocator_.stop_workers(world_.now(), victim.group, twice, replace);
    }
    if (!replace) may_be_uneven_.insert(victim.group);  // The driver's choice may leave a spread uneven.
    const auto target = allocator_.status(victim.group).target;
    const auto fall = std::exchange(targets_[victim.group], target) - target;
    require(fall == 0 || (fall == 1 && !replace), "the target moved", victim.worker);
  }

  void exclude_by_scheduler(std::vector<std::string> hosts) {
    scheduler_excluded_ = std::move(hosts);
    allocator_.set_scheduler_excluded(world_.now(), scheduler_excluded_);
  }

  void suspend_driver() {
    if (driver_runs() && !is_closing_) world_.suspend_driver(up_to(40s));
  }

  void cut_off_a_node() {
    const SiteId site = random_.below(sites());
    const NodeId node = random_.below(world_.manager(site).cluster().size());
    world_.cut_off(site, node, up_to(40s));
    cut_off_.emplace(site, node);
    cut_off_until_ = std::max(cut_off_until_, world_.now() + 40s);
  }

  /// As a driver does it. Sometimes it is interrupted, and does not wait for the workers.
  void close() {
    is_closing_ = true;
    const Time limit = world_.now() + plan_.policy.grace;
    allocator_.close(world_.now());
    const Time patience = random_.chance(0.2) ? world_.now() + up_to(2s) : limit;
    while (allocator_.is_in_grace() && world_.step(patience)) check_step();
    require(patience < limit || !allocator_.is_in_grace(), "waited past the grace", "close");
    allocator_.close(world_.now(), false);
    world_.step(world_.now());
    check_step();
    world_.detach();
    const auto unreached = world_.finish();
    for (SiteId site = 0; site < sites(); ++site)
      allocator_.finished(world_.now(), site, std::ranges::count(unreached, site) == 0);
    require(allocator_.take_actions().empty(), "acted after the end", "close");
    for (const Event& event : allocator_.take_events()) {
      const bool is_alive = world_.processes(event.attempt.site).contains(event.attempt.container);
      require(!is_alive || event.outcome.cause == Cause::kUnknown, "reported stopped while it ran",
              event.attempt.worker);
      if (event.kind == Event::Kind::kWorkerEnded)
        ended_.emplace(event.attempt.site, event.attempt.container);
    }
    for (const Place& container : started_)
      require(ended_.contains(container), "never ended", container.second);
    allocator_.check_invariants();
  }

  void kill_driver() {
    was_killed_ = true;
    world_.detach();
    is_away_ = true;
    save();
    if (random_.chance(0.2)) world_.end_application(random_.below(sites()));
    world_.at(world_.now() + up_to(random_.chance(0.5) ? 1s : 30s), [this] { take_over(); });
  }

  /// As a driver does, it mostly appends what has changed.
  void save() {
    if (random_.chance(0.02) || !has_saved_) journal_.clear();
    journal_.push_back(allocator_.take_changes(journal_.empty()));
    has_saved_ = true;
  }

  void take_over() {
    is_away_ = has_saved_ = false;
    allocator_ = Allocator(plan_.policy, plan_.world.site_specs());
    add_groups();
    may_renew_ = random_.chance(0.7);
    allocator_.restore(world_.now(), journal_, may_renew_);
    taken_over_at_ = world_.now();
    over_at_take_over_.clear();
    for (SiteId site = 0; site < sites(); ++site) {
      if (!world_.has_application(site)) over_at_take_over_[site] = world_.application_id(site);
    }
    allocator_.set_scheduler_excluded(world_.now(), scheduler_excluded_);
    world_.attach(allocator_, plan_.policy.idle_heartbeat);
    unusable_.clear();
    vanishing_.clear();
    excluded_.clear();
    started_.clear();
    ended_.clear();
  }

  void take_events() {
    for (const Event& event : world_.take_events()) {
      const Attempt& attempt = event.attempt;
      const Place container{attempt.site, attempt.container};
      if (event.kind == Event::Kind::kWorkerStarted) {
        require(started_.insert(container).second, "started twice", attempt.container);
      } else if (event.kind == Event::Kind::kWorkerEnded) {
        require(ended_.insert(container).second, "ended twice", attempt.container);
        check_end(event);
      } else if (event.kind == Event::Kind::kNodeExcluded) {
        excluded_.emplace(attempt.site, attempt.host);
      } else if (event.kind == Event::Kind::kNodeDrainStep) {
        noticed_.emplace(attempt.site, attempt.host);
        if (event.phase == DrainPhase::kInService) noticed_.erase({attempt.site, attempt.host});
      } else if (event.kind == Event::Kind::kNodeReadmitted) {
        excluded_.erase({attempt.site, attempt.host});
      } else if (event.kind == Event::Kind::kGroupFailed) {
        require(!plan_.policy.max_failures || allocator_.why_ended(), "a group failed below its limit",
                event.message);
        failed_.insert(attempt.group);
      } else if (event.kind == Event::Kind::kWorkerDraining && random_.chance(0.3)) {
        world_.at(world_.now() + up_to(5s), [this, attempt] {
          if (driver_runs()) allocator_.acknowledge(world_.now(), attempt.group, attempt.index);
        });
      }
    }
  }

  void check_end(const Event& event) const {
    const Attempt& attempt = event.attempt;
    const auto& processes = world_.processes(attempt.site);
    const auto process = processes.find(attempt.container);
    const bool was_given_up = allocator_.has_ended(attempt.site);
    require(process == processes.end() || was_given_up, "reported as ended while it ran", attempt.worker);
    require(event.outcome.diagnostics.find("suspended") == std::string::npos ||
                event.outcome.cause != Cause::kLaunchFailed,
            "blamed for the driver's absence", attempt.worker);

    const auto run = gang_runs_.find({attempt.group, attempt.number});
    require(!is_gang(attempt.group) || run == gang_runs_.end() || !run->second.was_lost ||
                event.outcome.status != 1 || !event.outcome.application_fault() || was_hindered(Time()),
            "blamed for a peer's loss", attempt.worker);

    // Only a hung process, a dead or silent node, a slow network or a new driver excuses a time-out.
    const bool had_trouble = std::ranges::any_of(plan_.faults, [](const Fault& fault) {
      return fault.kind == Fault::Kind::kMessages || fault.kind == Fault::Kind::kKillNode;
    });
    const auto node = world_.manager(attempt.site).cluster().find(0, attempt.host);
    require(event.outcome.cause != Cause::kStartTimeout || had_trouble || was_killed_ || !node ||
                cut_off_.contains({attempt.site, *node}) ||
                !healthy_.contains({attempt.site, attempt.container}),
            "a healthy worker timed out", attempt.worker);
  }

  // What the world sees.

  sim::Behaviour behaviour_of(sim::DriverId, const Action& launch) override {
    last_run_.insert_or_assign({launch.attempt.group, launch.attempt.index}, launch);
    const bool is_stormy = world_.now() < kFaultsStop;
    sim::Behaviour behaviour;
    if (is_job(launch.attempt.group)) behaviour.run_time = up_to(random_.chance(0.2) ? 100ms : 20000ms);
    if (!is_stormy && plan_.groups[launch.attempt.group].spec.time_limit)
      behaviour.run_time = up_to(kTimeLimit / 2);
    if (is_stormy && random_.chance(0.05)) behaviour = {.run_time = up_to(20s), .exit_code = 3};
    if (random_.chance(0.3)) behaviour.exit_on_signal = up_to(5s);
    if (is_gang(launch.attempt.group) && random_.chance(0.7))
      behaviour.exit_without_peer = up_to(random_.chance(0.5) ? 1ms : 2000ms);
    if (const GroupSpec& spec = plan_.groups[launch.attempt.group].spec;
        is_job(launch.attempt.group) && !spec.time_limit && random_.chance(0.3)) {
      behaviour.save_every = 1s + up_to(10s);
      behaviour.save_on_signal = random_.chance(0.7);
      behaviour.save_time = up_to(1s);
      behaviour.restart_time = up_to(3s);
    }
    const bool hangs = is_stormy && random_.chance(0.05);
    if (plan_.groups[launch.attempt.group].spec.checks_in && !hangs) behaviour.check_in = up_to(3s);
    if (is_stormy && random_.chance(0.1)) behaviour.dies_after = up_to(20s);
    if (is_stormy && random_.chance(0.005)) {  // A random time hardly ever finds a launch on its way.
      behaviour.confirmed_after = 10ms;
      world_.at(world_.now() + 1ms, [this] { suspend_driver(); });
    }
    if (!hangs) healthy_.emplace(launch.attempt.site, launch.attempt.container);
    return behaviour;
  }

  void on_nodes(SiteId site, std::span<const Node> nodes) override {
    may_renew_ = true;  // The application lives on at this site.
    for (const Node& node : nodes) {
      const Place host{site, node.host};
      if (node.state != NodeState::kRunning) {
        unusable_.insert(host);
      } else if (unusable_.erase(host) > 0) {
        vanishing_.erase(host);  // It has been away, so its notice is spent.
      }
    }
  }

  void on_notice(SiteId site, const std::string& host, Time deadline) override {
    // A node that was last known to be away counts as a new one when it is seen again.
    const auto known = allocator_.cluster().find(site, host);
    const bool is_away = known && allocator_.cluster().state(*known) != NodeState::kRunning;
    if (!plan_.policy.drain_on_notice || is_away) return;
    Time& soonest = vanishing_.emplace(Place{site, host}, deadline).first->second;
    soonest = std::min(soonest, deadline);
  }

  void on_grant(SiteId site, const Grant& grant) override { granted_.emplace(site, grant.container); }

  void on_exit(SiteId site, const Exit& exit) override {
    const auto launch = live_.find({site, exit.container});
    if (launch == live_.end()) return;
    if (exit.status == 0 && is_job(launch->second.first) && !is_gang(launch->second.first))
      told_of_success_.insert(launch->second);
    live_.erase(launch);
  }

  void on_action(const Action& action) override {
    if (action.kind != Action::Kind::kLaunch) return;
    take_events();
    const Attempt& attempt = action.attempt;
    const WorkerId worker{attempt.group, attempt.index};
    const Place container{attempt.site, attempt.container};
    const Place host{attempt.site, attempt.host};
    const auto held = allocator_.worker(attempt.group, attempt.index);
    require(granted_.contains(container) && held && held->attempt.container == attempt.container,
            "launched a container that does not exist", attempt.container);
    require(!allocator_.has_ended(attempt.site) && !is_closing_, "launched after the end", attempt.container);
    const auto [first, is_new] = launched_.emplace(container, worker);
    require(first->second == worker, "one container for two workers", attempt.container);
    live_[container] = worker;
    check_attempt(action);
    require(!told_of_success_.contains(worker), "run again after success", attempt.worker);
    if (!is_new) return;  // A new driver repeats the launches that may not have got through.
    if (is_gang(attempt.group)) check_gang_is_whole(action);
    const auto lists = [&](const auto& hosts) {
      return std::ranges::find(hosts, attempt.host) != hosts.end();
    };
    require(!excluded_.contains(host) && !lists(plan_.policy.exclude) && !lists(scheduler_excluded_),
            "launched on an excluded node", attempt.host);
    require(!unusable_.contains(host), "launched on a draining or dead node", attempt.host);
    require(!vanishing_.contains(host) || vanishing_.at(host) <= world_.now(), "launched on a vanishing node",
            attempt.host);
  }

  void check_gang_is_whole(const Action& launch) const {
    const auto workers = allocator_.workers(launch.attempt.group);
    const auto& hosts = *launch.rendezvous.value().hosts;
    std::set<std::int32_t> ranks;
    for (const auto& [state, peer, _] : workers) {
      require(!peer.container.empty() && peer.number == launch.attempt.number, "launched without its gang",
              launch.attempt.worker);
      require(ranks.insert(peer.rank.value()).second && hosts.at(*peer.rank) == peer.host, "a wrong rank",
              peer.worker);
    }
    require(std::ssize(ranks) == targets_[launch.attempt.group], "launched without its gang",
            launch.attempt.worker);
  }

  /// What a journal must keep: no attempt's number is used twice, and a retry reads what the last one read.
  void check_attempt(const Action& launch) const {
    const auto last = last_run_.find({launch.attempt.group, launch.attempt.index});
    if (last == last_run_.end() || last->second.attempt.container == launch.attempt.container) return;
    const Attempt& before = last->second.attempt;
    require(launch.attempt.number > before.number, "an attempt's number was used twice", before.worker);
    require(launch.blocks == last->second.blocks, "a retry got other blocks", before.worker);
  }

  void on_start(const Process& process) override {
    const Attempt& attempt = process.attempt;
    const Cluster& cluster = world_.manager(attempt.site).cluster();
    const auto count = [&](GroupId group, auto is_near) {
      return count_processes([&](const Process& other) {
        return other.attempt.group == group && other.attempt.site == attempt.site && is_near(other.node);
      });
    };
    const auto same_node = [&](NodeId node) { return node == process.node; };
    const auto same_rack = [&](NodeId node) {
      return cluster.rack_of(node) == cluster.rack_of(process.node);
    };
    const Rules& rules = plan_.groups[attempt.group].rules;
    const Node& node = cluster.node(process.node);
    require(node.label == rules.label, "in the wrong partition", attempt.worker);
    require(!rules.needs_linux || node.attributes.at("os") == "linux", "on the wrong system", attempt.worker);
    require(count(attempt.group, same_node) <= rules.per_node, "over the cap of a node", attempt.worker);
    // A service's worker that is being replaced counts only on its own node.
    const auto staying_in_rack = count_processes([&](const Process& other) {
      if (other.attempt.group != attempt.group || other.attempt.site != attempt.site) return false;
      const auto worker = allocator_.worker(attempt.group, other.attempt.index);
      return same_rack(other.node) && (is_job(attempt.group) || (worker && !worker->leaving));
    });
    require(staying_in_rack <= rules.per_rack, "over the cap of a rack", attempt.worker);
    require(!rules.needs_new_driver || node.attributes.at("driver") != "99", "on an old driver",
            attempt.worker);
    check_scopes(attempt.group);
    const auto copies =
        count_processes([&](const Process& other) { return other.attempt.worker == attempt.worker; });
    require(copies == 1, "running twice at once", attempt.worker);
    const auto of_other_runs = count_processes([&](const Process& other) {
      return other.attempt.group == attempt.group && other.attempt.number != attempt.number;
    });
    require(!is_gang(attempt.group) || of_other_runs == 0, "two runs of a gang at once", attempt.worker);
    const auto on_port = count_processes([&](const Process& other) {
      return other.attempt.site == attempt.site && same_node(other.node) &&
             other.attempt.port == attempt.port;
    });
    require(!attempt.port || on_port == 1, "one port for two workers", attempt.worker);

    // Anti-affinity holds at placement only: the other group may be granted later, and start sooner.
    for (const auto& [_, other] : world_.processes(attempt.site)) {
      const bool was_there = other.node == process.node && other.attempt.container < attempt.container;
      require(other.attempt.group != rules.apart_from || !was_there, "beside a group to avoid",
              attempt.worker);
    }
  }

  /// The processes of the group that are not being replaced, by their value in a scope.
  [[nodiscard]] std::map<Place, std::int32_t> staying_by(const Scope& scope, GroupId group) const {
    std::map<Place, std::int32_t> counts;
    for (SiteId site = 0; site < sites(); ++site) {
      for (const auto& [id, process] : world_.processes(site)) {
        if (process.attempt.group != group) continue;
        const auto worker = allocator_.worker(group, process.attempt.index);
        if (!worker || worker->attempt.container != id || worker->leaving ||
            worker->state == WorkerState::kDraining || worker->state == WorkerState::kStopping)
          continue;
        ++counts[{scope.is_rack() ? site : 0,
                  *value_in(scope, world_.manager(site).cluster().node(process.node))}];
      }
    }
    return counts;
  }

  void check_scopes(GroupId group) const {
    const Rules& rules = plan_.groups[group].rules;
    const std::string& name = plan_.groups[group].spec.name;
    require(!rules.same || staying_by(*rules.same, group).size() <= 1, "not in the same place", name);
    if (rules.per_zone == kUnlimited) return;
    for (const auto& [_, count] : staying_by(Scope("zone"), group))
      require(count <= rules.per_zone, "over the cap of a zone", name);
  }

  void on_end(const Process& process, std::int32_t status) override {
    if (!process.checked_in && !process.told)
      healthy_.erase({process.attempt.site, process.attempt.container});
    if (status == 0) succeeded_.emplace(process.attempt.group, process.attempt.index);
    GangRun& run = gang_runs_[{process.attempt.group, process.attempt.number}];
    if (status == 0) ++run.succeeded;
    if (status != 0 && !process.told && !std::exchange(run.has_broken, true))
      run.was_lost = status == exit_status::kPreempted || status == exit_status::kAborted;
  }

  // After every step.

  /// A new driver may find that the application expired while the faults kept it from the site.
  void note_ended_applications() {
    if (!was_killed_ || world_.now() >= kCalm) return;
    ended_in_faults_.clear();
    for (SiteId site = 0; site < sites(); ++site) {
      if (!world_.has_application(site)) ended_in_faults_.insert(site);
    }
  }

  /// A site where the application was over gets a new one just if it is resubmitted, or lives on elsewhere.
  void check_renewals() const {
    const bool is_over_everywhere = std::ssize(over_at_take_over_) == sites();
    for (const auto& [site, application] : over_at_take_over_) {
      const std::string& name = plan_.world.sites[site].spec.name;
      const bool is_renewed = world_.application_id(site) != application;
      const bool may_be_silent = world_.now() >= taken_over_at_ + plan_.policy.give_up_after.value();
      require(!is_renewed || may_renew_ || !is_over_everywhere, "submitted again unasked", name);
      require(is_renewed || !may_renew_ || !allocator_.has_ended(site) || may_be_silent,
              "not submitted again", name);
    }
  }

  void check_step() {
    if (random_.chance(0.2)) save();
    take_events();
    allocator_.check_invariants();
    check_counts();
    note_lacking_zones();
    for (GroupId group = 0; group < groups(); ++group) {
      if (is_gang(group)) check_gang_runs_together(group);
    }
  }

  /// Whether, since `since`, the driver may have been kept from hearing of a loss or from acting on it.
  [[nodiscard]] bool was_hindered(Time since) const {
    return since <= cut_off_until_ || std::ranges::any_of(plan_.faults, [&](const Fault& fault) {
             if (fault.kind != Fault::Kind::kKillNode && fault.kind < Fault::Kind::kRestart) return false;
             const Time last = fault.every || fault.mean_interval ? fault.until : fault.at;
             return fault.at <= world_.now() &&
                    (!fault.lasting || since <= last + *fault.lasting + fault.delay);
           });
  }

  void check_gang_runs_together(GroupId group) {
    std::int32_t number = 0;
    const auto running = count_processes([&](const Process& process) {
      if (process.attempt.group == group) number = process.attempt.number;
      return process.attempt.group == group;
    });
    if (const auto apart = apart_since_.find(group); apart != apart_since_.end()) {
      // A rank that saves has its grace, or the time that its drain's warning gave it.
      const Duration to_save = std::max(plan_.policy.grace, plan_.policy.drain.migrate_for);
      const Duration longest = kLongestStop + (may_hang_.contains(group) ? to_save : Duration::zero());
      require(world_.now() <= apart->second + longest || was_hindered(world_.now() - longest),
              "part of a gang ran without the rest", plan_.groups[group].spec.name);
    }
    if (running > 0 && running + gang_runs_[{group, number}].succeeded < targets_[group]) {
      apart_since_.emplace(group, world_.now());
      const auto would_save = [&](const Process& process) {
        return process.attempt.group == group && process.behaviour.save_on_signal;
      };
      if (count_processes(would_save) > 0) may_hang_.insert(group);
    } else {
      apart_since_.erase(group);
      may_hang_.erase(group);
    }
  }

  /// A service may put off shrinking while a new driver knows the node of one of its workers only by name.
  [[nodiscard]] bool may_await_listing(GroupId group) const {
    const Cluster& known = allocator_.cluster();
    return !is_job(group) && targets_[group] > 0 &&
           std::ranges::any_of(allocator_.workers(group), [&](const WorkerStatus& worker) {
             const auto node = known.find(worker.attempt.site, worker.attempt.host);
             return node && known.node(*node).attributes.empty();
           });
  }

  void check_counts() const {
    for (GroupId group = 0; group < groups(); ++group) {
      const GroupStatus status = allocator_.status(group);
      const std::string& name = plan_.groups[group].spec.name;
      const auto live =
          std::ranges::count_if(live_, [&](const auto& entry) { return entry.second.first == group; });
      require(status.ready + status.starting + status.draining <= live, "counted with no container", name);
      const auto counted = status.pending + status.backing_off + status.starting + status.ready;
      require(counted + status.succeeded <= targets_[group] || may_await_listing(group),
              "counted past the target", name);
      const auto done = std::ranges::count(succeeded_, group, &WorkerId::first);
      require(status.succeeded <= done, "a success that never was", name);
    }
  }

  void check_for_leaks() {
    if (world_.now() < kCalm) return;
    for (SiteId site = 0; site < sites(); ++site) {
      if (!plan_.recovers[site]) continue;
      for (const auto& [id, container] : world_.manager(site).containers()) {
        if (world_.processes(site).contains(id) && !ended_.contains({site, id})) continue;
        const Time since = idle_since_.emplace(Place{site, id}, world_.now()).first->second;
        const bool may_be_held = is_gang(group_of(container.grant.ask));
        require(world_.now() - since < kLongestIdle + (may_be_held ? plan_.policy.gather_for : 0s), "leaked",
                id);
      }
    }
  }

  // Once the faults are over.

  /// Once no worker is leaving, all of them count against the cap.
  void check_racks(GroupId group) const {
    for (SiteId site = 0; site < sites(); ++site) {
      std::map<RackId, std::int32_t> in_rack;
      for (const auto& [_, process] : world_.processes(site)) {
        if (process.attempt.group != group) continue;
        const RackId rack = world_.manager(site).cluster().rack_of(process.node);
        require(++in_rack[rack] <= plan_.groups[group].rules.per_rack, "left over the cap of a rack",
                process.attempt.worker);
      }
    }
  }

  /// A spread is owed only if no zone was ever without a node that could be used, as one is before a
  /// fallback.
  void check_spread(GroupId group) const {
    if (plan_.groups[group].spec.constraint.has_fallback()) return;
    if (!plan_.groups[group].rules.spreads_over_zones || may_be_uneven_.contains(group)) return;
    auto counts = staying_by(Scope("zone"), group);
    require(std::abs(counts[{0, "a"}] - counts[{0, "b"}]) <= 1, "left uneven", plan_.groups[group].spec.name);
  }

  /// Goes by what the allocator has been told, and has said.
  void note_lacking_zones() {
    for (GroupId group = 0; group < groups(); ++group) {
      const Rules& rules = plan_.groups[group].rules;
      if (!rules.spreads_over_zones || allocator_.status(group).asked == 0) continue;
      std::set<std::string> zones;
      for (const Node& node : allocator_.cluster().nodes()) {
        const Place host{0, node.host};
        const bool is_usable = node.site == "site0" && node.state == NodeState::kRunning &&
                               !excluded_.contains(host) && !noticed_.contains(host) && node.label.empty() &&
                               !node.attributes.empty();
        if (is_usable && node.attributes.at("os") == "linux" && node.attributes.at("driver") != "99")
          zones.insert(node.attributes.at("zone"));
      }
      const bool may_be_out_of_reach =
          sites() > 1 && world_.now() < kCalm &&
          std::ranges::any_of(
              plan_.faults,
              [](const Fault& fault) { return fault.site == 0 && fault.kind > Fault::Kind::kCrash; });
      if (zones.size() < 2 || may_be_out_of_reach) may_be_uneven_.insert(group);
    }
  }

  void check_services_at_target() const {
    for (GroupId group = 0; group < groups(); ++group) {
      if (is_job(group)) continue;
      const auto running =
          count_processes([&](const Process& process) { return process.attempt.group == group; });
      check_racks(group);
      check_scopes(group);
      check_spread(group);
      const auto wanted = failed_.contains(group) ? 0 : targets_[group];
      require(running == wanted && allocator_.status(group).ready == wanted, "not at its target",
              std::to_string(running) + " of " + std::to_string(wanted) + " in " +
                  plan_.groups[group].spec.name + ": " + describe(allocator_.explain(group)));
    }
  }

  void check_all_is_settled() const {
    for (GroupId group = 0; group < groups(); ++group) {
      const bool is_done = allocator_.status(group).succeeded == targets_[group];
      require(!is_job(group) || is_done || failed_.contains(group), "a job did not finish",
              plan_.groups[group].spec.name + ": " + describe(allocator_.explain(group)));
    }
    for (SiteId site = 0; site < sites(); ++site) {
      if (!plan_.recovers[site]) continue;
      const auto& manager = world_.manager(site);
      const std::string& name = plan_.world.sites[site].spec.name;
      require(manager.containers().size() == world_.processes(site).size(), "leaked", name);
      require(manager.requests().all().empty(), "an ask was left behind", name);
      for (const auto& host : manager.blacklist()) {
        require(excluded_.contains({site, host}), "left on the blacklist", host);
      }
    }
  }

  const Plan plan_;
  Random random_;
  Allocator allocator_;
  sim::World world_;

  // What the driver has asked for, and been told.
  std::vector<std::int32_t> targets_;
  std::vector<std::string> scheduler_excluded_;
  bool is_away_ = false;
  bool was_killed_ = false;
  std::vector<Records> journal_;
  bool has_saved_ = false;
  Time taken_over_at_;
  bool may_renew_ = false;
  std::map<SiteId, std::string> over_at_take_over_;  // The id of each such site's last application.
  Time close_at_ = kNever;
  bool is_closing_ = false;
  std::set<GroupId> failed_;  // With those that it has cancelled.
  std::set<GroupId> cancelled_;
  std::set<Place> excluded_;
  std::set<Place> noticed_;
  std::set<GroupId> may_be_uneven_;
  std::set<Place> started_;
  std::set<Place> ended_;

  // What the world has done, and told the allocator.
  std::set<SiteId> ended_in_faults_;  // The sites that had no application when the faults ended.
  std::set<Place> unusable_;
  std::set<Place> granted_;
  std::set<Place> healthy_;  // Containers whose process started, and did not hang or end before checking in.
  std::set<std::pair<SiteId, NodeId>> cut_off_;
  std::map<Place, Time> vanishing_;
  std::map<Place, WorkerId> launched_;
  std::map<Place, WorkerId> live_;  // Launched, and no exit has been delivered.
  std::map<Place, Time> idle_since_;
  std::map<WorkerId, Action> last_run_;
  std::set<WorkerId> succeeded_;
  std::set<WorkerId> told_of_success_;
  Time cut_off_until_ = Time(-1s);  // Until then, the driver may have been away or kept from a node.

  struct GangRun {
    std::int32_t succeeded = 0;
    bool has_broken = false;
    bool was_lost = false;  // Its first bad end was a preemption, or its node's going.
  };
  std::map<std::pair<GroupId, std::int32_t>, GangRun> gang_runs_;  // By the attempts' number.
  std::map<GroupId, Time> apart_since_;
  std::set<GroupId> may_hang_;  // Those of them with a rank that may wait to save with its peers.
};

struct Verdict {
  std::string fault;  ///< Empty if all was well.
  std::uint64_t digest = 0;

  bool operator==(const Verdict&) const = default;
};

Verdict soak(std::uint64_t seed, bool prints_trace) {
  Soak run(seed, prints_trace);
  Verdict verdict;
  try {
    run.play();
  } catch (const std::exception& error) {
    verdict.fault = std::string(error.what()) + ", at " + describe(run.world().now().time_since_epoch());
  }
  for (const auto& row : run.world().recorder().trace()) {
    std::cout << std::chrono::duration<double>(row.time.time_since_epoch()).count() << '\t' << row.event
              << '\t' << row.worker << '\t' << row.site << '/' << row.host << '\t' << row.detail << '\t'
              << row.count << '\n';
  }
  verdict.digest = run.world().recorder().digest();
  return verdict;
}

std::vector<Verdict> soak_seeds(std::uint64_t first, std::size_t seeds, int threads) {
  std::vector<Verdict> verdicts(seeds);
  tbb::task_arena(threads).execute([&] {
    each_in_parallel(seeds, [&](std::size_t index) { verdicts[index] = soak(first + index, seeds == 1); });
  });
  return verdicts;
}

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* given = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets variables.
  return given == nullptr ? otherwise : std::stoull(given);
}

TEST(Soak, NoSeedBreaksAPromise) {
  const auto first = setting("RADDLE_SOAK_FIRST", 0);
  const auto verdicts = soak_seeds(first, setting("RADDLE_SOAK_SEEDS", 2000), tbb::task_arena::automatic);
  std::map<std::string, std::vector<std::size_t>> by_kind;
  for (std::size_t index = 0; index < verdicts.size(); ++index) {
    const std::string& fault = verdicts[index].fault;
    if (!fault.empty()) by_kind[fault.substr(0, fault.find_first_of(":,"))].push_back(index);
  }
  for (const auto& [_, indexes] : by_kind) {
    ADD_FAILURE() << indexes.size() << " seeds like " << first + indexes[0] << ": "
                  << verdicts[indexes[0]].fault;
  }
}

TEST(ThreadedSoak, ASeedGivesTheSameTraceOnAnyNumberOfThreads) {
  const tbb::global_control allowed(tbb::global_control::max_allowed_parallelism, 4);
  const auto alone = soak_seeds(0, 100, 1);
  EXPECT_TRUE(alone == soak_seeds(0, 100, 4));
  std::set<std::uint64_t> digests;
  for (const auto& verdict : alone) digests.insert(verdict.digest);
  EXPECT_GT(digests.size(), 90U);
}

}  // namespace
}  // namespace raddle::soak
