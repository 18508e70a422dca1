// The part of World that makes things go wrong.

#include <algorithm>
#include <cmath>
#include <utility>

#include "raddle/base/error.hpp"
#include "raddle/constraint/evaluator.hpp"
#include "raddle/constraint/printer.hpp"
#include "raddle/sim/world.hpp"

namespace raddle::sim {
namespace {

using Kind = Fault::Kind;

std::string_view name_of(Kind kind) { return kFaultNames.at(static_cast<std::size_t>(kind)); }

Time end_of(const Fault& fault, Time now) { return fault.lasting ? after(now, *fault.lasting) : kNever; }

bool names(const Fault& fault, const Attempt& attempt) {
  const auto group = std::string_view(attempt.worker).substr(0, attempt.worker.rfind('-'));
  return fault.workers.empty() || std::ranges::any_of(fault.workers, [&](const std::string& name) {
           return name == attempt.worker || name == group || name == attempt.container;
         });
}

/// Up or down, so that it is right on average. What is whole, but for rounding errors, takes no draw.
std::size_t round_at_random(double amount, Random& random) {
  if (std::abs(amount - std::round(amount)) < 1e-9) return std::lround(amount);
  return static_cast<std::size_t>(amount + random.unit());
}

template <typename Item>
void draw_to_front(std::vector<Item>& items, std::size_t count, Random& random) {
  for (std::size_t drawn = 0; drawn < count; ++drawn)
    std::swap(items[drawn], items[drawn + random.below(items.size() - drawn)]);
}

/// The time to the next arrival of a Poisson process.
Duration exponential(Duration mean, Random& random) {
  const auto drawn = mean * -std::log(1 - random.unit());
  return drawn < Duration::max() / 2 ? std::chrono::round<Duration>(drawn) : Duration::max();
}

void add_noise(Fault& total, const Fault& more) {
  if (more.late > 0 || more.duplicated > 0) total.delay = std::max(total.delay, more.delay);
  for (double Fault::* chance : {&Fault::late, &Fault::lost, &Fault::duplicated})
    total.*chance = std::max(total.*chance, more.*chance);
}

}  // namespace

std::size_t WorldSettings::check(const Fault& fault) const {
  const bool names_nodes = !fault.hosts.empty() || fault.where;
  std::size_t count = 0;
  std::vector<Node> nodes;
  for (SiteId site = 0; site < std::ssize(sites); ++site) {
    if (fault.site.value_or(site) != site) continue;
    count += sites[site].nodes.size();
    if (!names_nodes) continue;
    for (const Node& node : sites[site].nodes) nodes.emplace_back(node).site = sites[site].spec.name;
  }
  if (!names_nodes) return count;
  const Cluster cluster(std::move(nodes));
  for (const auto& host : fault.hosts) {
    if (cluster.resolve(host).empty()) throw InputError("there is no node " + host);
  }
  if (!fault.where) return count;
  count = Evaluator(*fault.where, cluster, "").allowed(NodeSet::all(cluster.size()), {}).count();
  if (count == 0) throw InputError("no node matches " + to_string(*fault.where));
  return count;
}

void World::schedule(const Fault& fault) {
  hosts_in_faults_.insert(fault.hosts.begin(), fault.hosts.end());
  // Arrivals have a stream of their own, so that nothing else that happens moves them.
  if (fault.mean_interval)
    return repeat_at_random(fault, std::max(now_, fault.at), Random(fault_random_.next()));
  at(fault.at, [this, fault] { inject(fault); });
}

void World::repeat_at_random(const Fault& fault, Time from, Random arrivals) {
  const Time next = after(from, exponential(fault.mean_interval.value(), arrivals));
  if (next >= fault.until) return;
  at(next, [this, fault, arrivals] {
    inject(fault);
    repeat_at_random(fault, now_, arrivals);
  });
}

void World::inject(const Fault& fault) {
  if (fault.kind <= Kind::kLoad) {
    hit_nodes(fault);
  } else if (fault.kind <= Kind::kCrash) {
    hit_workers(fault);
  } else {
    for (SiteId site = 0; site < std::ssize(sites_); ++site) {
      if (fault.site.value_or(site) == site) hit_site(fault, site);
    }
  }
  if (fault.every && after(now_, *fault.every) < fault.until) {
    at(now_ + *fault.every, [this, fault] { inject(fault); });
  }
}

std::vector<std::pair<SiteId, NodeId>> World::nodes_matching(const Fault& fault) const {
  std::vector<std::pair<SiteId, NodeId>> nodes;
  for (SiteId site = 0; site < std::ssize(sites_); ++site) {
    if (fault.site.value_or(site) != site) continue;
    const auto& by_any_name = sites_[site].by_any_name;
    const Cluster& cluster = by_any_name ? *by_any_name : manager(site).cluster();
    NodeSet matching = fault.hosts.empty() ? NodeSet::all(cluster.size()) : NodeSet(cluster.size());
    for (const auto& host : fault.hosts) {
      for (const NodeId node : cluster.resolve(host)) matching.insert(node);
    }
    if (fault.where) matching = Evaluator(*fault.where, cluster, "").allowed(std::move(matching), {});
    matching.for_each([&](NodeId node) { nodes.emplace_back(site, node); });
  }
  if (!fault.slot) return nodes;
  if (*fault.slot >= nodes.size()) return {};
  Random order(slot_seed_);
  draw_to_front(nodes, *fault.slot + 1, order);
  return {nodes[*fault.slot]};
}

template <typename Victim>
std::vector<Victim> World::draw(const Fault& fault, std::vector<Victim> candidates) {
  if (candidates.empty())
    record_message(kNoDriver, "fault_missed", {.group = kNoGroup, .site = fault.site.value_or(0)},
                   name_of(fault.kind));
  // One draw from the faults' stream however many are hit, so that later faults do not depend on this one.
  Random random(fault_random_.next());
  std::size_t wanted = candidates.size();
  if (fault.share) wanted = round_at_random(*fault.share * static_cast<double>(wanted), random);
  if (fault.count) wanted = std::min<std::size_t>(wanted, *fault.count);
  draw_to_front(candidates, wanted, random);
  candidates.resize(wanted);
  return candidates;
}

void World::hit_nodes(const Fault& fault) {
  std::vector<std::pair<SiteId, NodeId>> candidates;
  for (const auto& [site, node] : nodes_matching(fault)) {
    const Machine& machine = sites_[site].machines[node];
    const bool in_service = machine.alive && !machine.leaving;
    const bool is_named = machine.alive && (!fault.hosts.empty() || fault.slot);
    if (fault.kind == Kind::kRecommission || in_service || is_named) candidates.emplace_back(site, node);
  }
  for (const auto& [site, node] : draw(fault, std::move(candidates))) {
    recorder_.fault(now_, name_of(fault.kind), site, manager(site).cluster().node(node).host);
    hit_node(fault, site, node);
  }
}

void World::hit_node(const Fault& fault, SiteId site, NodeId node) {
  EmbeddedManager& manager = sites_[site].manager;
  Machine& machine = sites_[site].machines[node];
  if (fault.kind == Kind::kBadNode) {
    machine.bad_until = std::max(machine.bad_until, end_of(fault, now_));
    machine.bad_status = fault.status;
  } else if (fault.kind == Kind::kLoad) {
    Resources wanted;
    for (const auto& [kind, held] : manager.cluster().node(node).capacity)
      wanted[kind] = std::llround(static_cast<double>(held) * fault.load);
    at(end_of(fault, now_),
       [&manager, node, taken = manager.occupy(node, wanted)] { manager.vacate(node, taken); });
  } else if (fault.kind == Kind::kRecommission) {
    bring_back(site, node, fault);
  } else if (fault.kind == Kind::kKillNode) {
    take_down(site, node, NodeState::kGone, fault.delay, fault);
  } else {
    ++machine.version;
    machine.leaving = true;
    auto wait = fault.notice;
    if (fault.kind == Kind::kDrain) {
      manager.drain(node, fault.notice);
      if (manager.cluster().state(node) == NodeState::kDecommissioned) wait = Duration::zero();
    } else if (wait = wait.value_or(Duration::zero()); *wait > Duration::zero()) {
      for (const DriverId id : attached_) {
        when_driver_runs(drivers_[id], [this, id, site, host = manager.cluster().node(node).host,
                                        deadline = after(now_, *wait)] {
          workload_.on_notice(site, host, deadline);
          drivers_[id].allocator->notice(now_, host, deadline, NoticeKind::kVanishing, site);
        });
      }
    }
    const auto state = fault.kind == Kind::kDrain ? NodeState::kDecommissioned : NodeState::kGone;
    later_on(site, node, wait, [=, this] { take_down(site, node, state, {}, fault); });
  }
}

void World::hit_workers(const Fault& fault) {
  std::vector<std::pair<SiteId, ContainerId>> candidates;
  std::vector<std::pair<SiteId, ContainerId>> elsewhere;
  const auto nodes = nodes_matching(fault);
  for (SiteId site = 0; site < std::ssize(sites_); ++site) {
    if (fault.site.value_or(site) != site) continue;
    for (const auto& [container, process] : sites_[site].processes) {
      if (!names(fault, process.attempt)) continue;
      if (std::ranges::binary_search(nodes, std::pair(site, process.node))) {
        candidates.emplace_back(site, container);
      } else if (fault.or_elsewhere) {
        elsewhere.emplace_back(site, container);
      }
    }
  }
  if (candidates.empty()) candidates = std::move(elsewhere);
  for (const auto& victim : draw(fault, std::move(candidates))) {
    const auto& [site, container] = victim;
    recorder_.fault(now_, name_of(fault.kind), site, sites_[site].processes.at(container).attempt.host);
    if (fault.kind == Kind::kCrash) {
      complete(site, container, fault.status, "simulated crash");
      continue;
    }
    sites_[site].manager.warn_of_preemption(container);
    at(after(now_, fault.notice.value_or(Duration::zero())), [this, victim] {
      if (!sites_[victim.first].processes.contains(victim.second)) return;
      complete(victim.first, victim.second, exit_status::kPreempted, "Container preempted by scheduler");
    });
  }
}

void World::hit_site(const Fault& fault, SiteId site) {
  SubCluster& held = sites_[site];
  recorder_.fault(now_, name_of(fault.kind), site, "");
  if (fault.kind == Kind::kMessages) {
    const Time end = end_of(fault, now_);
    add_noise(held.noises[end], fault);
    held.noise_until = std::max(held.noise_until, end);
    at(end, [this, site] { blend_noises(site); });
    return blend_noises(site);
  }
  if (fault.kind != Kind::kKill) held.down_until = std::max(held.down_until, end_of(fault, now_));
  for (Driver& driver : drivers_) {
    if (fault.kind == Kind::kKill) {
      driver.links[site].was_killed = has_application(site, driver.id);
      end_application(site, driver.id);
    } else if (fault.kind == Kind::kSilence && held.down_until > after(now_, settings_.master_expiry)) {
      expire_unless_heard(driver, site);
    }
  }
  if (fault.kind != Kind::kRestart) return;

  held.manager.restart();
  const Time back = end_of(fault, now_);
  const Time settled = held.settled_at = std::max(held.settled_at, after(back, 2 * settings_.node_heartbeat));
  for (NodeId node = 0; node < std::ssize(held.machines); ++node) {
    at(after(back, up_to(settings_.node_heartbeat)), [&held, node, settled] {
      if (held.machines[node].alive && held.settled_at == settled) held.manager.rejoin(node);
    });
  }
}

void World::blend_noises(SiteId site) {
  SubCluster& held = sites_[site];
  held.noises.erase(held.noises.begin(), held.noises.upper_bound(now_));
  held.noise = {};
  for (const auto& [_, each] : held.noises) add_noise(held.noise, each);
}

void World::later_on(SiteId site, NodeId node, std::optional<Duration> wait, Task task) {
  const Machine& machine = sites_[site].machines[node];
  at(wait ? after(now_, *wait) : kNever, [&machine, version = machine.version, held = std::move(task)] {
    if (machine.version == version) held();
  });
}

void World::take_down(SiteId site, NodeId node, NodeState state, Duration unnoticed, const Fault& fault) {
  SubCluster& held = sites_[site];
  ++held.machines[node].version;
  held.machines[node].alive = false;
  record_message(kNoDriver, "node_down",
                 {.group = kNoGroup, .site = site, .host = held.manager.cluster().node(node).host});
  held.manager.fall_silent(node);
  for (const auto& container : held.manager.containers_on(node))
    end_process(site, container, exit_status::kAborted);
  for (const auto& container : std::set(held.dying)) {
    if (held.processes.at(container).node == node) end_process(site, container, exit_status::kAborted);
  }
  later_on(site, node, unnoticed, [=, this] {
    sites_[site].manager.remove(node, state);
    reap(site);
  });
  later_on(site, node, fault.lasting, [=, this] { bring_back(site, node, fault); });
}

void World::bring_back(SiteId site, NodeId node, const Fault& fault) {
  SubCluster& held = sites_[site];
  Machine& machine = held.machines[node];
  if (!machine.alive) {
    held.manager.remove(node, NodeState::kGone);  // It may be back before its manager missed it.
    reap(site);
  }
  if (fault.replaced) replace_host(site, node);
  machine = {.version = machine.version + 1, .generation = machine.generation};
  held.manager.recommission(node, fault.announced);
  record_message(kNoDriver, "node_up",
                 {.group = kNoGroup, .site = site, .host = held.manager.cluster().node(node).host});
}

/// node3 is followed by node3-2, and that by node3-3. To faults, it keeps its first name and any that they
/// use.
void World::replace_host(SiteId site, NodeId node) {
  Node& described = settings_.sites[site].nodes[node];
  std::string& host = described.host;
  auto& generation = sites_[site].machines[node].generation;
  auto& by_any_name = sites_[site].by_any_name;
  if (!by_any_name) by_any_name = manager(site).cluster();
  if (generation == 1 || hosts_in_faults_.contains(host)) described.aliases.push_back(host);
  const auto stem = generation == 1 ? host : host.substr(0, host.rfind('-'));
  while (manager(site).cluster().find(0, host)) host = stem + "-" + std::to_string(++generation);
  sites_[site].manager.rename(node, host);
  Node successor = manager(site).cluster().node(node);
  successor.aliases = described.aliases;
  by_any_name->replace_node(node, std::move(successor));
}

}  // namespace raddle::sim
