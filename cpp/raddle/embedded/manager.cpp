#include "raddle/embedded/manager.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <utility>

#include "raddle/base/error.hpp"

namespace raddle {

EmbeddedManager::EmbeddedManager(ManagerSettings settings, const std::vector<Node>& nodes)
    : settings_(std::move(settings)) {
  settings_.rules.name.clear();
  cluster_.set_site(settings_.rules);
  for (const auto& node : nodes) {
    if (cluster_.find(0, node.host)) throw InputError("host " + node.host + " is listed twice");
    add_node(node);
  }
}

const EmbeddedManager::Application& EmbeddedManager::application(MasterId master) const {
  static const Application none;
  const auto found = applications_.find(master);
  return found == applications_.end() ? none : found->second;
}

Registration EmbeddedManager::register_master(MasterId master, const std::string& id) {
  Application& application = applications_[master];
  application.registered = true;
  application.tags.own.id = id;
  application.updated.clear();
  application.unsent.updated_nodes.clear();
  application.unsent.survivors.clear();
  Registration registration{.rules = settings_.rules};
  for (const auto& [_, container] : containers_) {
    if (container.master == master && hosts_[container.node].known)
      registration.survivors.push_back(container.grant);
  }
  return registration;
}

Reply EmbeddedManager::allocate(const Call& call, MasterId master) {
  if (!is_registered(master)) throw std::logic_error("allocate was called before register_master");
  Application& application = applications_.at(master);
  check(application, call);
  for (const auto& container : call.releases) {
    complete(container, exit_status::kAborted, "Container released by application");
  }
  bool total_changed = false;
  for (const auto& ask : call.asks) {
    take(application, ask);
    total_changed |= std::ranges::find(ask.rows, kAnywhere, &AskRow::name) != ask.rows.end();
  }
  // YARN joins the two updates with an "or" that short-circuits.
  if (!total_changed) {
    for (const auto& ask : call.constrained_asks) take(application, ask);
  }
  application.blacklist.insert(call.exclude.begin(), call.exclude.end());
  for (const auto& name : call.readmit) application.blacklist.erase(name);
  if (!call.readmit.empty()) wake_all();

  Reply reply = std::exchange(application.unsent, {});
  for (const NodeId node : std::exchange(application.updated, {}))
    reply.updated_nodes.push_back(cluster_.node(node));
  reply.headroom = headroom();
  return reply;
}

bool EmbeddedManager::has_news(MasterId master) const {
  const Reply& news = unsent(master);
  return !(news.grants.empty() && news.exits.empty() && news.survivors.empty() &&
           news.preemption_warnings.empty() && news.updated_nodes.empty() &&
           application(master).updated.empty());
}

std::vector<Node> EmbeddedManager::list_nodes(bool changed_only, MasterId master) {
  std::vector<Node> nodes;
  const auto list = [&](NodeId node) {
    if (hosts_[node].known) nodes.push_back(cluster_.node(node));
  };
  const auto changed = std::exchange(applications_[master].changed, {});
  if (changed_only) {
    std::ranges::for_each(changed, list);
  } else {
    NodeSet::all(cluster_.size()).for_each(list);
  }
  return nodes;
}

std::vector<Quota> EmbeddedManager::quotas() const {
  std::vector<Quota> quotas;
  for (const auto& [partition, _] : cluster_.partitions()) {
    const std::string& label = partition.second;
    if (!settings_.queue_limit.empty())
      quotas.push_back({.holder = "the queue", .label = label, .limit = settings_.queue_limit});
    if (settings_.max_containers != kUnlimited)
      quotas.push_back({.holder = "the cluster",
                        .label = label,
                        .limit = {{std::string(kProcesses), settings_.max_containers}}});
  }
  return quotas;
}

std::int64_t EmbeddedManager::wanted() const {
  std::int64_t wanted = 0;
  for (const auto& [_, application] : applications_) wanted += application.requests.wanted();
  return wanted;
}

bool EmbeddedManager::start(const ContainerId& container) {
  const auto found = containers_.find(container);
  if (found == containers_.end()) return false;
  found->second.started = true;
  return true;
}

void EmbeddedManager::complete(const ContainerId& container, std::int32_t status,
                               const std::string& diagnostics) {
  const auto found = containers_.find(container);
  if (found == containers_.end()) return;
  erase(applications_.at(found->second.master)
            .unsent.exits.emplace_back(Exit{container, status, diagnostics})
            .container);
}

std::vector<ContainerId> EmbeddedManager::take_ended() { return std::exchange(ended_, {}); }

NodeId EmbeddedManager::add_node(Node node) {
  node.site.clear();
  if (const auto known = cluster_.find(0, node.host)) {
    count_free(*known, -1);
    for (const auto& container : hosts_[*known].containers) {
      for (const auto& [kind, each] : containers_.at(container).charge) node.used[kind] += each;
    }
  }
  const NodeId id = cluster_.set_node(std::move(node));
  hosts_.resize(cluster_.size());
  forget_evaluators();
  count_free(id, 1);
  wake_all();
  note_change(id, true);
  return id;
}

void EmbeddedManager::drain(NodeId node, std::optional<Duration> timeout) {
  const NodeState state = cluster_.state(node);
  if (state != NodeState::kRunning && state != NodeState::kDecommissioning) return;
  const bool idle = hosts_[node].used_by.empty() && amount(cluster_.node(node).used, kMemory) == 0;
  if (idle) {
    set_state(node, NodeState::kDecommissioned);
  } else {
    set_state(node, NodeState::kDecommissioning, timeout);
  }
}

void EmbeddedManager::remove(NodeId node, NodeState state) {
  set_state(node, state);
  for (const auto& container : std::vector(hosts_[node].containers)) {
    if (hosts_[node].known) {
      complete(container, exit_status::kAborted, "Container released on a *lost* node");
    } else {
      erase(container);
    }
  }
  hosts_[node].used_by.clear();
}

void EmbeddedManager::recommission(NodeId node, bool announced) {
  hosts_[node].silent = false;
  if (cluster_.state(node) != NodeState::kRunning)
    set_state(node, NodeState::kRunning, std::nullopt, announced);
  rejoin(node);
}

void EmbeddedManager::rename(NodeId node, std::string host) {
  Node successor = cluster_.node(node);
  for (auto& [_, application] : applications_) {
    if (application.updated.erase(node) > 0) application.unsent.updated_nodes.push_back(successor);
  }
  successor.host = std::move(host);
  successor.aliases.clear();
  cluster_.replace_node(node, std::move(successor));
  forget_evaluators();
}

Resources EmbeddedManager::occupy(NodeId node, const Resources& wanted) {
  const Node& host = cluster_.node(node);
  Resources taken;
  for (const auto& [kind, each] : wanted) {
    taken[kind] =
        std::max<std::int64_t>(0, std::min(each, amount(host.capacity, kind) - amount(host.used, kind)));
  }
  use(node, taken, 1);
  return taken;
}

void EmbeddedManager::vacate(NodeId node, const Resources& held) { use(node, held, -1); }

void EmbeddedManager::warn_of_preemption(const ContainerId& container) {
  if (const auto found = containers_.find(container); found != containers_.end())
    applications_.at(found->second.master).unsent.preemption_warnings.push_back(container);
}

void EmbeddedManager::restart() {
  for (auto& host : hosts_) {
    host.known = false;
    for (const auto& container : std::vector(host.containers)) {
      if (!containers_.at(container).started) erase(container);
    }
  }
  for (auto& [_, application] : applications_) {
    // Nodes repeat exits until a master has seen them.
    application = {.tags = std::move(application.tags),
                   .unsent = {.exits = std::move(application.unsent.exits)},
                   .changed = std::move(application.changed)};
  }
}

void EmbeddedManager::rejoin(NodeId node) {
  if (std::exchange(hosts_[node].known, true)) return;
  for (const auto& id : hosts_[node].containers) {
    const Container& container = containers_.at(id);
    applications_.at(container.master).unsent.survivors.push_back(container.grant);
  }
  note_change(node, true);
}

void EmbeddedManager::end_application(MasterId master) {
  for (auto next = containers_.begin(); next != containers_.end();) {
    const auto& [id, container] = *next++;
    if (container.master == master) erase(ContainerId(id));
  }
  applications_.erase(master);
  for (auto& host : hosts_) host.used_by.erase(master);
}

void EmbeddedManager::grant(NodeId node, MasterId master, RequestKey key, Match match) {
  const Node& host = cluster_.node(node);
  Application& application = applications_.at(master);
  Request& request = application.requests[key];
  Container container{
      .master = master,
      .grant = {fmt::format("container_{:05}", ++containers_granted_), key.id, host.host, request.charge},
      .node = node,
      .charge = request.charge,
      .tag = request.constrained ? request.constrained->tag : ""};
  container.grant.size.emplace(kCores, 1);  // What a scheduler of memory alone reports.
  if (match != Match::kOffRack) request.missed_offers = 0;
  if (request.constrained || (request.is_wide() && match != Match::kOffRack)) wake_all();
  if (request.anywhere.count == 1) application.evaluators.erase(key);

  if (match == Match::kOnHost) {
    application.requests.lower(key, {host.host, host.rack});
  } else if (match == Match::kOnRack) {
    application.requests.lower(key, {host.rack});
  } else {
    application.requests.lower(key, {});
  }
  charge(container, 1);
  hosts_[node].containers.push_back(container.grant.container);
  hosts_[node].used_by.insert(master);
  application.unsent.grants.push_back(container.grant);
  containers_.emplace(hosts_[node].containers.back(), std::move(container));
}

void EmbeddedManager::erase(const ContainerId& container) {
  const auto entry = containers_.extract(container);
  charge(entry.mapped(), -1);
  std::erase(hosts_[entry.mapped().node].containers, entry.key());
  if (entry.mapped().started) ended_.push_back(entry.key());
  const bool was_capped = !settings_.queue_limit.empty() || settings_.max_containers != kUnlimited;
  if (was_capped || !entry.mapped().tag.empty()) wake_all();
}

void EmbeddedManager::charge(const Container& container, std::int32_t times) {
  use(container.node, container.charge, times);
  for (const auto& [kind, each] : container.charge) held_[kind] += each * times;
  if (!container.tag.empty())
    applications_.at(container.master).tags.add(cluster_, container.tag, container.node, times);
}

void EmbeddedManager::use(NodeId node, const Resources& amounts, std::int32_t times) {
  count_free(node, -1);
  cluster_.add_used(node, amounts, times);
  count_free(node, 1);
  note_change(node, false);
}

void EmbeddedManager::note_change(NodeId node, bool is_announced) {
  awake_.insert(node);
  for (auto& [_, application] : applications_) {
    application.changed.insert(node);
    if (is_announced) application.updated.insert(node);
  }
}

void EmbeddedManager::forget_evaluators() {
  for (auto& [_, application] : applications_) application.evaluators.clear();
}

void EmbeddedManager::count_free(NodeId node, std::int32_t times) {
  const Node& host = cluster_.node(node);
  const SiteRules& rules = settings_.rules;
  if (host.state != NodeState::kRunning || (host.label != rules.default_label && !rules.lends(host.label)))
    return;
  for (const auto& [kind, total] : host.capacity) {
    free_[kind] += std::max<std::int64_t>(0, total - amount(host.used, kind)) * times;
  }
}

void EmbeddedManager::set_state(NodeId node, NodeState state, std::optional<Duration> timeout,
                                bool is_announced) {
  count_free(node, -1);
  Node changed = cluster_.node(node);
  changed.state = state;
  changed.decommission_timeout = timeout;
  cluster_.set_node(std::move(changed));
  count_free(node, 1);
  note_change(node, is_announced && hosts_[node].known);
}

Resources EmbeddedManager::headroom() const {
  Resources room = free_;
  for (const auto& [kind, limit] : settings_.queue_limit) {
    room[kind] = std::clamp<std::int64_t>(limit - amount(held_, kind), 0, room[kind]);
  }
  return room;
}

}  // namespace raddle
