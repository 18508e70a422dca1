// The part of EmbeddedManager that takes asks and answers offers, by the Capacity Scheduler's rules.

#include <algorithm>

#include "raddle/embedded/manager.hpp"

namespace raddle {
namespace {

constexpr std::int32_t kGrantsPerOffer = 100;

bool has_room(const Node& node, const Resources& charge) {
  return std::ranges::all_of(charge, [&](const auto& entry) {
    return entry.second <= amount(node.capacity, entry.first) - amount(node.used, entry.first);
  });
}

}  // namespace

void EmbeddedManager::check(const Application& application, const Call& call) const {
  const SiteRules& rules = settings_.rules;
  for (const auto& ask : call.asks) {
    if (!rules.admits(ask.size)) {
      throw AskRefused("a container of " + describe(ask.size) + " is more than the largest allowed, " +
                       describe(rules.maximum));
    }
    if (!rules.may_use(ask.label)) throw AskRefused("the queue may not use the label " + ask.label);
  }
  for (const auto& ask : call.constrained_asks) {
    if (!settings_.constrained_asks) {
      throw AskRefused(
          "this cluster takes no placement constraints: set "
          "yarn.resourcemanager.placement-constraints.handler "
          "to scheduler");
    }
    const auto held = application.requests.all().find({ask.priority, ask.id});
    if (held == application.requests.all().end()) continue;
    const auto& first = held->second.constrained;
    if (!first || first->size != ask.size || first->tag != ask.tag || first->constraint != ask.constraint) {
      throw AskRefused("only the count of a scheduling request may change");
    }
  }
}

void EmbeddedManager::take(Application& application, const Ask& ask) {
  const RequestKey key{ask.priority, ask.id};
  Request& request = application.requests[key];
  request.charge = settings_.rules.charge_for(ask.size);
  for (const auto& row : ask.rows) {
    if (row.name == kAnywhere) request.label = ask.label.empty() ? settings_.rules.default_label : ask.label;
    const bool is_rack = !cluster_.racks_named(row.name).empty();
    application.requests.set_row(key, row.name, {std::max(row.count, 0), row.relax, is_rack});
  }
  if (request.is_wide()) {
    wake_all();
  } else if (request.anywhere.count > 0) {
    for (const auto& [name, _] : request.rows) {
      if (const auto node = cluster_.find(0, name)) awake_.insert(*node);
    }
  }
  if (!settings_.queue_limit.empty()) wake_all();  // An ask past the limit may have hidden later ones.
  application.requests.drop_if_empty(key);
}

void EmbeddedManager::take(Application& application, const ConstrainedAsk& ask) {
  const RequestKey key{ask.priority, ask.id};
  Resources size = ask.size;
  for (const auto& [kind, most] : settings_.rules.maximum)
    size[kind] = std::min(size[kind], most);  // Silently.
  application.requests[key].charge = settings_.rules.charge_for(size);
  application.requests[key].constrained = ask;
  application.requests.set_row(key, std::string(kAnywhere), {.count = std::max(ask.count, 0)});
  application.requests.drop_if_empty(key);
  application.evaluators.erase(key);
  wake_all();
}

std::int32_t EmbeddedManager::offer(NodeId node) {
  last_offer_ = node;
  bool stays_awake = false;
  std::int32_t grants = 0;
  auto next = applications_.begin();
  while (next != applications_.end() && is_schedulable(node) && grants < kGrantsPerOffer) {
    const Match found = serve(node, next->first);
    stays_awake |= found != Match::kNone;
    if (found == Match::kNone || found == Match::kDelayed) {
      ++next;
      continue;
    }
    ++grants;
    if (found == Match::kOffRack) break;  // One for each heartbeat.
    next = applications_.begin();
  }
  if (!stays_awake) awake_.erase(node);
  return grants;
}

/// Grants the application one container on the node, if it can.
EmbeddedManager::Match EmbeddedManager::serve(NodeId node, MasterId master) {
  Application& application = applications_.at(master);
  const Node& host = cluster_.node(node);
  if (application.blacklist.contains(host.host) || application.blacklist.contains(host.rack))
    return Match::kNone;
  for (std::optional<RequestKey> key; (key = application.requests.next_for(host.host, key));) {
    Request& request = application.requests[*key];
    if (request.anywhere.count == 0 || !suits(node, application, *key, request)) continue;
    if (!queue_admits(request.charge)) break;
    const Match found = match(node, request);
    if (found == Match::kNone) continue;
    if (found != Match::kDelayed) grant(node, master, *key, found);
    return found;  // One that is delayed hides the later requests from this node.
  }
  return Match::kNone;
}

std::optional<NodeId> EmbeddedManager::next_awake(NodeId first) const {
  if (wanted() == 0) return std::nullopt;
  const auto later = awake_.first_from(first);
  return later ? later : awake_.first_from(0);
}

void EmbeddedManager::settle() {
  while (const auto node = next_awake(last_offer_ + 1)) offer(*node);
}

bool EmbeddedManager::is_schedulable(NodeId node) const {
  const Node& host = cluster_.node(node);
  return hosts_[node].known && !hosts_[node].silent && host.state == NodeState::kRunning &&
         std::ssize(containers_) < settings_.max_containers;
}

bool EmbeddedManager::queue_admits(const Resources& charge) const {
  return std::ranges::all_of(settings_.queue_limit, [&](const auto& limit) {
    return amount(held_, limit.first) + amount(charge, limit.first) <= limit.second;
  });
}

bool EmbeddedManager::suits(NodeId node, Application& application, RequestKey key, const Request& request) {
  if (!has_room(cluster_.node(node), request.charge)) return false;
  if (!request.constrained) {
    const std::string& label = cluster_.node(node).label;
    return label == request.label || (request.label.empty() && settings_.rules.lends(label));
  }
  application.tags.others.clear();
  for (const auto& [_, other] : applications_) {
    if (&other != &application) application.tags.others.push_back(other.tags.own);
  }
  const ConstrainedAsk& ask = *request.constrained;
  const auto [evaluator, _] =
      application.evaluators.try_emplace(key, ask.constraint.value_or(Constraint{}), cluster_, ask.tag);
  return evaluator->second.allows(node, application.tags);
}

EmbeddedManager::Match EmbeddedManager::match(NodeId node, Request& request) const {
  const Node& host = cluster_.node(node);
  const auto* rack = request.row(host.rack);
  if (rack != nullptr && request.row(host.host) != nullptr) return Match::kOnHost;
  // A strict row takes the missed offer back, so under a strict total not even a relaxed rack comes due.
  if (!request.anywhere.relax || (rack != nullptr && !rack->relax)) return Match::kNone;

  const std::int64_t nodes = cluster_.size();
  const std::int64_t missed = ++request.missed_offers;
  if (rack != nullptr && missed > std::min<std::int64_t>(nodes, settings_.node_locality_delay))
    return Match::kOnRack;
  const std::int64_t names = std::min<std::int64_t>(std::ssize(request.rows), nodes);
  const bool is_due = missed * nodes > std::min(nodes * nodes, request.anywhere.count * names);
  return is_due ? Match::kOffRack : Match::kDelayed;
}

void EmbeddedManager::wake_all() { awake_ = NodeSet::all(cluster_.size()); }

}  // namespace raddle
