#include "raddle/sim/world.hpp"

#include <algorithm>
#include <utility>

#include "raddle/base/error.hpp"

namespace raddle::sim {
namespace {

constexpr Duration kCheckInAgainAfter = std::chrono::seconds(1);
constexpr Duration kStopTime = std::chrono::milliseconds(250);
constexpr Duration kLaunchTimeout = std::chrono::seconds(30);
constexpr Duration kStopTimeout = std::chrono::seconds(5);

/// As in YARN, no container may be larger than the largest node.
ManagerSettings capped_by_nodes(const SiteSettings& site) {
  ManagerSettings settings = site.manager;
  Resources largest;
  for (const auto& node : site.nodes) {
    for (const auto& [kind, held] : node.capacity) largest[kind] = std::max(largest[kind], held);
  }
  for (const auto& [kind, held] : largest) {
    auto& most = settings.rules.maximum.emplace(kind, held);
    most = std::min(most, held);
  }
  return settings;
}

}  // namespace

std::vector<SiteSpec> WorldSettings::site_specs() const {
  std::vector<SiteSpec> specs;
  for (const auto& site : sites) specs.push_back(site.spec);
  return specs;
}

void WorldSettings::validate() const {
  if (sites.empty()) throw InputError("a simulation needs at least one site");
  if (node_heartbeat < std::chrono::milliseconds(1) || node_heartbeat > std::chrono::minutes(10)) {
    throw InputError("node_heartbeat must be from 1 ms to 10 min, got " + describe(node_heartbeat));
  }
  if (master_expiry <= Duration::zero()) throw InputError("master_expiry must be longer than 0");
}

World::World(WorldSettings settings, std::uint64_t seed, Workload& workload, bool keeps_trace)
    : settings_(std::move(settings)),
      workload_(workload),
      random_(seed),
      fault_random_(random_.next()),
      slot_seed_(Random(~seed).next()),
      recorder_(keeps_trace) {
  settings_.validate();
  for (auto& site : settings_.sites) {
    // Nodes beat in the order of their ids, which should owe nothing to racks or names.
    auto& nodes = site.nodes;
    for (auto left = nodes.size(); left > 1; --left) std::swap(nodes[left - 1], nodes[random_.below(left)]);
    sites_.emplace_back(capped_by_nodes(site), nodes);
  }
}

bool World::step(Time until) {
  carry_out_actions();

  enum class Source : std::uint8_t { kAgenda, kAllocator, kMaster, kNode };
  struct {
    Time time;
    Source source;
    SiteId site;
    DriverId driver;
  } next{agenda_.empty() ? kNever : agenda_.begin()->first, Source::kAgenda, 0, 0};
  const auto consider = [&](Time time, Source source, SiteId site, DriverId driver) {
    if (time < next.time) next = {time, source, site, driver};
  };
  for (const DriverId id : attached_) {
    if (!is_driver_suspended(id))
      consider(std::max(now_, drivers_[id].allocator->next_deadline()), Source::kAllocator, 0, id);
  }
  for (SiteId site = 0; site < std::ssize(sites_); ++site) {
    for (const DriverId id : attached_) {
      Driver& driver = drivers_[id];
      if (is_driver_suspended(id)) continue;
      if (driver.allocator->has_ended(site) && !std::exchange(driver.links[site].wire.is_given_up, true))
        expire_unless_heard(driver, site);
      consider(next_beat(driver, site), Source::kMaster, site, id);
    }
    consider(next_offer(sites_[site]).time, Source::kNode, site, kNoDriver);
  }
  if (next.time > until || next.time == kNever) {
    if (until != kNever) now_ = std::max(now_, until);
    return false;
  }

  now_ = next.time;
  if (next.source == Source::kAgenda) {
    agenda_.extract(agenda_.begin()).mapped()();
  } else if (next.source == Source::kAllocator) {
    drivers_[next.driver].allocator->advance(now_);
  } else if (next.source == Source::kMaster) {
    run_errand(drivers_[next.driver], next.site);
  } else {
    offer(next.site);
  }
  carry_out_actions();
  return true;
}

std::vector<Event> World::take_events(DriverId driver) {
  auto events = attached_.contains(driver) ? drivers_[driver].allocator->take_events() : std::vector<Event>();
  for (const auto& event : events) record(driver, event);
  return events;
}

void World::offer(SiteId site) {
  SubCluster& held = sites_[site];
  const auto tick = next_offer(held).tick;
  held.next_tick = tick + 1;
  const auto node = static_cast<NodeId>(tick % held.manager.cluster().size());
  const auto grants = held.manager.offer(node);
  for (const ContainerId& id : std::span(held.manager.containers_on(node)).last(grants)) {
    const auto& container = held.manager.containers().at(id);
    record_message(container.master, "granted",
                   {.group = group_of(container.grant.ask), .site = site, .host = container.grant.host}, id);
  }
}

World::Offer World::next_offer(const SubCluster& site) const {
  if (site.manager.wanted() == 0 || site.machines.empty()) return {};
  const std::int64_t nodes = std::ssize(site.machines);
  const std::int64_t period = settings_.node_heartbeat.count();
  const std::int64_t elapsed = now_.time_since_epoch().count();
  const std::int64_t due = elapsed / period * nodes + (elapsed % period * nodes + period - 1) / period;
  const std::int64_t first = std::max(site.next_tick, due);
  const auto node = site.manager.next_awake(static_cast<NodeId>(first % nodes));
  if (!node) return {};
  const std::int64_t tick = first + (*node - first % nodes + nodes) % nodes;
  return {Time(Duration(tick / nodes * period + tick % nodes * period / nodes)), tick};
}

void World::carry_out_actions() {
  for (const DriverId id : attached_) {
    Driver& driver = drivers_[id];
    for (auto& action : driver.allocator->take_actions()) {
      workload_.on_action(action);
      if (action.kind == Action::Kind::kLaunch) {
        const Duration wait = settings_.launch_time / 2 + up_to(settings_.launch_time);
        tell_driver(driver, wait, [this, &driver, held = std::move(action)] { launch(driver, held); });
      } else if (action.kind == Action::Kind::kSignal) {
        signal(driver, action);
      } else {
        stop(driver, action);
      }
    }
  }
}

const World::Machine* World::machine_of(const Attempt& attempt) const {
  const SubCluster& site = sites_[attempt.site];
  const auto node = site.manager.cluster().find(0, attempt.host);
  return node && site.machines[*node].alive ? &site.machines[*node] : nullptr;
}

bool World::reaches(const Attempt& attempt) const {
  const Machine* machine = machine_of(attempt);
  return machine != nullptr && now_ >= machine->cut_off_until;
}

void World::launch(Driver& driver, const Action& action) {
  const SiteId site = action.attempt.site;
  const ContainerId& container = action.attempt.container;
  if (!driver.allocator->may_launch(now_, site, container)) return;
  SubCluster& held = sites_[site];
  const Machine* machine = machine_of(action.attempt);
  const auto time_out = [this, &driver, site, container, host = action.attempt.host] {
    driver.allocator->launch_failed(now_, site, container, host + " does not answer");
  };
  if (machine == nullptr) return time_out();
  const bool is_cut_off = now_ < machine->cut_off_until;
  if (is_cut_off) tell_driver(driver, kLaunchTimeout, time_out);
  if (is_cut_off && random_.chance(0.7)) return;  // Otherwise only the answer is lost.
  // A node refuses to start a container twice, even once it has ended. That confirms the first launch.
  if (!held.started.contains(container)) {
    if (!held.manager.start(container))
      return driver.allocator->launch_failed(now_, site, container,
                                             "the container's token is no longer valid", true);
    held.started.insert(container);
    start_process(driver.id, action, held.manager.containers().at(container).node);
  }
  if (is_cut_off) return;
  const auto process = held.processes.find(container);
  const Duration slowness =
      process == held.processes.end() ? Duration() : process->second.behaviour.confirmed_after;
  const auto confirm = [this, &driver, site, container, sent_at = now_] {
    if (sent_at < driver.suspended_until && random_.chance(0.5))
      return driver.allocator->launch_failed(now_, site, container,
                                             "timed out while the driver was suspended");
    driver.allocator->launched(now_, site, container);
  };
  tell_driver(driver, slowness + latency(site), confirm);
  if (is_noisy(site, &Fault::duplicated)) {
    tell_driver(driver, slowness + up_to(held.noise.delay),
                [this, &driver, site, container] { driver.allocator->launched(now_, site, container); });
  }
}

void World::signal(Driver& driver, const Action& action) {
  const Attempt& attempt = action.attempt;
  const auto found = sites_[attempt.site].processes.find(attempt.container);
  if (found == sites_[attempt.site].processes.end() || !reaches(attempt)) return;
  record_message(driver.id, "signalled", attempt);
  if (found->second.behaviour.save_on_signal) {
    signal_run(found->second.run);
  } else if (const auto wait = found->second.behaviour.exit_on_signal) {
    exit_after(attempt, *wait, exit_status::kAfterSigterm);
  }
}

void World::stop(Driver& driver, const Action& action) {
  const SiteId site = action.attempt.site;
  const ContainerId& container = action.attempt.container;
  if (!reaches(action.attempt)) {
    return tell_driver(
        driver, machine_of(action.attempt) == nullptr ? latency(site) : kStopTimeout,
        [this, &driver, site, container] { driver.allocator->node_silent(now_, site, container); });
  }
  SubCluster& held = sites_[site];
  std::optional<Exit> exit;
  if (const auto found = held.processes.find(container); found == held.processes.end()) {
    const auto known = held.exits.extract(container);
    exit = Exit{container, known.empty() ? exit_status::kAborted : known.mapped().second};
  } else if (Process& process = found->second; std::exchange(process.told, action.kind) != action.kind) {
    if (action.kind == Action::Kind::kStop && process.behaviour.catches_signal()) {
      signal(driver, action);
    } else {
      exit_after(action.attempt, up_to(kStopTime) + process.behaviour.dies_after,
                 exit_status::kKilledByMaster);
    }
  }
  tell_driver(driver, latency(site), [this, &driver, site, container, exit] {
    if (exit && exit->status != exit_status::kAborted) workload_.on_exit(site, *exit);
    driver.allocator->node_answered(now_, site, container, exit);
  });
}

void World::start_process(DriverId driver, const Action& action, NodeId node) {
  const Attempt& attempt = action.attempt;
  SubCluster& site = sites_[attempt.site];
  Behaviour behaviour = workload_.behaviour_of(driver, action);
  if (const Machine& machine = site.machines[node]; now_ < machine.bad_until) {
    behaviour = {.run_time = settings_.launch_time / 10,
                 .exit_code = machine.bad_status,
                 .error_output = attempt.host + " is a bad node"};
  }
  Process& process = site.processes[attempt.container] = {driver, attempt, node, now_, std::move(behaviour)};
  recorder_.process_started(now_, driver, attempt);
  workload_.on_start(process);

  join_run(process, action);
  if (process.behaviour.run_time && !process.behaviour.saves())
    exit_after(attempt, *process.behaviour.run_time, process.behaviour.exit_code);
  if (!process.behaviour.check_in) return;
  at(after(now_, *process.behaviour.check_in),
     [this, id = attempt.site, container = attempt.container] { check_in(id, container); });
}

void World::check_in(SiteId site, const ContainerId& container) {
  const auto found = sites_[site].processes.find(container);
  if (found == sites_[site].processes.end() || !found->second.behaviour.check_in) return;
  Process& process = found->second;
  if (!attached_.contains(process.driver) || is_driver_suspended(process.driver) || !reaches(process.attempt))
    return at(after(now_, kCheckInAgainAfter), [this, site, container] { check_in(site, container); });
  process.checked_in = is_present(process) && drivers_[process.driver].allocator->check_in(
                                                  now_, process.attempt.group, process.attempt.index);
}

bool World::is_present(const Process& process) const {
  if (!attached_.contains(process.driver)) return false;
  const Attempt& attempt = process.attempt;
  const auto status = drivers_[process.driver].allocator->worker(attempt.group, attempt.index);
  return status && status->attempt.container == attempt.container && status->attempt.site == attempt.site;
}

void World::exit_after(const Attempt& attempt, Duration wait, std::int32_t status) {
  at(after(now_, wait), [this, site = attempt.site, container = attempt.container, status] {
    const auto found = sites_[site].processes.find(container);
    if (found == sites_[site].processes.end()) return;
    sites_[site].manager.complete(container, status, status == 0 ? "" : found->second.behaviour.error_output);
    end_process(site, container, status);
    reap(site);
  });
}

void World::complete(SiteId site, const ContainerId& container, std::int32_t status,
                     const std::string& diagnostics) {
  sites_[site].manager.complete(container, status, diagnostics);
  if (status != exit_status::kPreempted) end_process(site, container, status);
  reap(site, status);
}

void World::end_process(SiteId site, const ContainerId& container, std::int32_t status) {
  const auto entry = sites_[site].processes.extract(container);
  if (entry.empty()) return;
  const Process& process = entry.mapped();
  if (sites_[site].dying.erase(container) > 0 || process.told)
    sites_[site].exits.try_emplace(container, process.driver, status);
  recorder_.process_ended(now_, process.driver, process.attempt, status);
  if (process.run) leave_run(process, status);
  workload_.on_end(process, status);
  if (status != 0 && process.attempt.rank) bring_down_peers(process);
  if (!process.checked_in) return;
  Driver& driver = drivers_[process.driver];
  when_driver_runs(driver, [this, &driver, process] {
    if (is_present(process))
      driver.allocator->disconnected(now_, process.attempt.group, process.attempt.index);
  });
}

void World::bring_down_peers(const Process& lost) {
  for (SubCluster& site : sites_) {
    for (auto& [_, peer] : site.processes) {
      if (peer.driver == lost.driver && peer.attempt.group == lost.attempt.group &&
          peer.behaviour.exit_without_peer && !std::exchange(peer.has_lost_peer, true))
        exit_after(peer.attempt, *peer.behaviour.exit_without_peer, 1);
    }
  }
}

void World::reap(SiteId site, std::int32_t status) {
  SubCluster& held = sites_[site];
  for (const auto& container : held.manager.take_ended()) {
    const auto found = held.processes.find(container);
    if (found == held.processes.end()) continue;
    const Duration wait = found->second.behaviour.dies_after;
    if (wait == Duration::zero() || status == exit_status::kApplicationEnded) {
      end_process(site, container, status);
    } else {
      held.dying.insert(container);
      exit_after(found->second.attempt, wait, status);
    }
  }
}

void World::tell_driver(Driver& driver, Duration wait, Task task) {
  at(after(now_, wait), [this, &driver, life = driver.life, held = std::move(task)] {
    if (life == driver.life) when_driver_runs(driver, held);
  });
}

void World::when_driver_runs(Driver& driver, Task task) {
  if (!is_driver_suspended(driver.id)) return task();
  tell_driver(driver, driver.suspended_until - now_, std::move(task));
}

void World::suspend_driver(Duration lasting, DriverId id) {
  if (is_driver_suspended(id)) return;
  Driver& driver = drivers_[id];
  driver.suspended_until = after(now_, lasting);
  at(driver.suspended_until, [this, lasting, &driver, life = driver.life] {
    if (life == driver.life) driver.allocator->resumed(now_, lasting);
  });
}

void World::cut_off(SiteId site, NodeId node, Duration lasting) {
  sites_[site].machines[node].cut_off_until = after(now_, lasting);
}

}  // namespace raddle::sim
