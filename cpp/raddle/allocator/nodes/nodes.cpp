#include "raddle/allocator/nodes/nodes.hpp"

#include <spdlog/logger.h>

#include <algorithm>

#include "raddle/base/error.hpp"

namespace raddle::allocation {
namespace {

bool has_died(NodeState state) { return state == NodeState::kGone || state == NodeState::kDecommissioned; }

}  // namespace

Nodes::Nodes(Context& context, const std::vector<SiteSpec>& sites)
    : context_(context),
      reachable_(sites.size()),
      health_(context.policy.health),
      drains_(context.policy.drain) {
  for (SiteId site = 0; site < std::ssize(sites); ++site) {
    if (cluster_.set_site({.name = sites[site].name}) != site)
      throw InputError("two clusters are named " + sites[site].name);
  }
}

void Nodes::set_rules(SiteId site, SiteRules rules) {
  rules.name = cluster_.sites()[site].name;
  cluster_.set_site(rules);
}

void Nodes::set_quotas(SiteId site, std::vector<Quota> quotas) {
  const std::string& name = cluster_.sites()[site].name;
  standings_ +=
      std::erase_if(quotas_, [&](const Quota& quota) { return quota.site == name; }) + quotas.size();
  for (Quota& quota : quotas) {
    quota.site = name;
    quota.used.clear();
    quotas_.push_back(std::move(quota));
  }
}

void Nodes::set_reachable(SiteId site, bool reachable) {
  if (reachable_[site] != reachable) ++standings_;
  reachable_[site] = reachable;
}

void Nodes::take_reports(SiteId site, std::vector<Node> reports, bool is_first,
                         const std::set<NodeId>& suspects) {
  for (Node& node : reports) {
    auto id = cluster_.find(site, node.host);
    // Managers list their dead for ever. They matter only at first, to tell "not now" from "never".
    if (!id && has_died(node.state) && !is_first) continue;
    node.site = cluster_.sites()[site].name;
    const NodeState before = id ? cluster_.state(*id) : NodeState::kGone;
    if (id) {
      update(*id, std::move(node));
    } else {
      // The first listing's dead keep their ids, or the hosts after them would take those at once.
      id = is_first ? cluster_.set_node(std::move(node)) : add(site, std::move(node), suspects);
    }
    assumed_.erase(*id);
    if (before != NodeState::kRunning || cluster_.state(*id) != before) follow_state(*id, before);
    unlisted_.erase(*id);
  }
  ++listings_;
}

void Nodes::take_absences(SiteId site, const std::vector<Node>& listed) {
  NodeSet absent = NodeSet::all(cluster_.size());
  for (const Node& node : listed) {
    if (const auto id = cluster_.find(site, node.host)) absent.erase(*id);
  }
  absent.for_each([&](NodeId id) {
    const NodeState before = cluster_.state(id);
    if (cluster_.site_of(id) != site || has_died(before)) return;
    cluster_.set_state(id, NodeState::kGone);
    assumed_.erase(id);
    unlisted_.insert(id);
    follow_state(id, before);
  });
}

NodeId Nodes::assume(SiteId site, const std::string& host) {
  if (const auto known = cluster_.find(site, host)) return *known;
  return *assumed_.insert(cluster_.set_node({.host = host, .site = cluster_.sites()[site].name})).first;
}

NodeId Nodes::add(SiteId site, Node node, const std::set<NodeId>& suspects) {
  const auto vacancy = std::ranges::find_if(vacant_, [&](NodeId id) {
    return cluster_.site_of(id) == site && !is_occupied(id) && !drains_.timelines().contains(id) &&
           !reported_as_excluded_.contains(id) && !suspects.contains(id);
  });
  if (vacancy == vacant_.end()) return cluster_.set_node(std::move(node));
  health_.forget(*vacancy);
  changes_.renamed.push_back(*vacancy);
  cluster_.replace_node(*vacancy, std::move(node));
  return *vacancy;
}

void Nodes::update(NodeId id, Node node) {
  if (node.aliases.empty()) node.aliases = cluster_.node(id).aliases;
  // A node's rack changes when an administrator moves it, and at the first listing after a take-over.
  if (node.rack != cluster_.node(id).rack) changes_.renamed.push_back(id);
  risen_use_.erase(id);
  for (const auto& [kind, used] : node.used) {
    if (const auto known = amount(cluster_.node(id).used, kind); used > known)
      risen_use_[id][kind] = std::exchange(node.used[kind], known);
  }
  cluster_.set_node(std::move(node));
}

/// Starts, finishes or calls off the node's drain, now that its manager has moved it on from `before`.
void Nodes::follow_state(NodeId id, NodeState before) {
  const Node& node = cluster_.node(id);
  const bool was_noticed = drains_.timelines().contains(id);
  // A manager that has just restarted leaves out live nodes too, so an absence does not spend a notice.
  const bool notice_stands =
      unlisted_.contains(id) && noticed_by_driver_.contains(id) && context_.now < timeline(id).deadline;
  if (node.state != before) ++standings_;
  vacant_.erase(id);
  decommissioning_.erase(id);
  if (node.state == NodeState::kDecommissioning) {
    decommissioning_.insert(id);
    if (has_died(before) && !notice_stands) drains_.returned(context_.now, id);
    // YARN gives the whole time-out each time, so a repeat has a later deadline and is ignored.
    const auto& timeout = node.decommission_timeout;
    const bool has_deadline = timeout && *timeout >= Duration::zero();
    give_notice(id, {has_deadline ? after(context_.now, *timeout) : kNever, NoticeKind::kGraceful});
  } else if (has_died(node.state)) {
    vacant_.insert(id);
    if (!has_died(before) && !notice_stands && (was_noticed || node.state == NodeState::kDecommissioned))
      drains_.terminated(context_.now, id);
  } else if (node.state == NodeState::kRunning && was_noticed && !notice_stands &&
             (has_died(before) || !noticed_by_driver_.contains(id))) {
    drains_.returned(context_.now, id);
  }
  follow_timelines();
}

bool Nodes::give_notice(NodeId node, const Notice& notice) {
  follow_timelines();
  if (!drains_.notice(context_.now, node, notice.deadline, notice.kind)) return false;
  changes_.timelines.push_back(node);
  follow_timelines();
  return true;
}

bool Nodes::take_notice(const NamedHost& host, const Notice& notice) {
  if (notice.deadline < context_.now) return false;
  auto nodes = cluster_.resolve(host.first);
  std::erase_if(nodes, [&](NodeId node) { return host.second && cluster_.site_of(node) != host.second; });
  if (nodes.empty()) {
    const auto [held, is_first] = early_notices_.emplace(host, notice);
    if (!is_first && notice.deadline >= held->second.deadline) return false;
    held->second = notice;
    return true;
  }
  std::erase_if(nodes, [&](NodeId node) {
    // A node that runs past its last deadline has come back unseen, so this notice is a new one.
    const Timeline last = timeline(node);
    if (last.phase == DrainPhase::kTerminated && last.deadline < notice.deadline && !is_dead(node))
      drains_.returned(context_.now, node);
    return !give_notice(node, notice);
  });
  noticed_by_driver_.insert(nodes.begin(), nodes.end());
  standings_ += nodes.size();
  return !nodes.empty();
}

void Nodes::follow_timelines() {
  for (const DrainStep& step : drains_.advance(context_.now)) {
    Event& event = emit(Event::Kind::kNodeDrainStep, step.node);
    event.phase = step.phase;
    event.deadline = drains_.timeline(step.node).deadline;
    if (step.phase == DrainPhase::kInService) noticed_by_driver_.erase(step.node);
    changes_.timelines.push_back(step.node);
    ++standings_;
  }
}

void Nodes::set_scheduler_excluded(std::vector<std::string> hosts) {
  std::ranges::sort(hosts);
  if (std::exchange(scheduler_excluded_, std::move(hosts)) != scheduler_excluded_) resolve_exclusions();
}

void Nodes::resolve_exclusions() {
  const auto resolve = [&](const std::vector<std::string>& hosts) {
    std::vector<NodeId> nodes;
    for (const auto& host : hosts) std::ranges::copy(cluster_.resolve(host), std::back_inserter(nodes));
    return nodes;
  };
  health_.set_configured(resolve(context_.policy.exclude));
  health_.set_scheduler_excluded(resolve(scheduler_excluded_));
}

void Nodes::occupy(NodeId node, const GroupSpec& spec, std::int32_t times) {
  tags_.add(cluster_, spec.name, node, times);
  if (tags_.own.columns.at(spec.name).total() == 0) tags_.own.columns.erase(spec.name);
  const Resources charge = cluster_.sites()[cluster_.site_of(node)].charge_for(spec.size);
  cluster_.add_used(node, charge, times);
  // A report that waits for settle_use() counted the containers that have left since.
  if (const auto risen = risen_use_.find(node); times < 0 && risen != risen_use_.end()) {
    for (const auto& [kind, each] : charge) risen->second[kind] += times * each;
  }
  ++occupations_;
}

void Nodes::settle_use(SiteId site) {
  for (const auto& [node, reported] : risen_use_) {
    if (cluster_.site_of(node) != site) continue;
    Resources rise;
    for (const auto& [kind, used] : reported)
      rise[kind] = std::max<std::int64_t>(0, used - amount(cluster_.node(node).used, kind));
    cluster_.add_used(node, rise, 1);
    ++occupations_;
  }
  std::erase_if(risen_use_, [&](const auto& entry) { return cluster_.site_of(entry.first) == site; });
}

Nodes::Changes Nodes::advance() {
  health_.advance(context_.now);
  if (std::exchange(resolved_layout_, cluster_.layout_version()) != resolved_layout_) {
    if (!context_.policy.exclude.empty() || !scheduler_excluded_.empty()) resolve_exclusions();
    for (const auto& [host, notice] : std::exchange(early_notices_, {})) take_notice(host, notice);
  }
  follow_timelines();
  return std::exchange(changes_, {});
}

void Nodes::report_exclusions() {
  const auto& nodes = excluded();
  const auto before = std::exchange(reported_as_excluded_, std::set(nodes.begin(), nodes.end()));
  for (const NodeId node : before) {
    if (!reported_as_excluded_.contains(node)) emit(Event::Kind::kNodeReadmitted, node);
  }
  for (const NodeId node : nodes) {
    if (!before.contains(node)) emit(Event::Kind::kNodeExcluded, node).message = why_excluded(node);
  }
}

void Nodes::warn_of_unknown_hosts() {
  std::set<std::pair<std::string, std::string>> unknown;
  for (const auto& [named, _] : early_notices_) {
    const auto& [host, site] = named;
    unknown.emplace(site ? "a notice for " + cluster_.sites()[*site].name : "a notice", host);
  }
  const auto check = [&](const char* source, const std::vector<std::string>& hosts) {
    for (const auto& host : hosts) {
      // A local cluster has no nodes until its first group.
      if (cluster_.size() > 0 && cluster_.resolve(host).empty()) unknown.emplace(source, host);
    }
  };
  check("Policy(exclude=)", context_.policy.exclude);
  check("the scheduler's exclusion", scheduler_excluded_);
  for (const auto& each : unknown) {
    if (!warned_of_.contains(each))
      context_.logger->warn("{} names {}, which matches no node so far", each.first, each.second);
  }
  warned_of_ = std::move(unknown);
}

Event& Nodes::emit(Event::Kind kind, NodeId node) {
  return context_.emit(kind, Attempt{.site = cluster_.site_of(node), .host = cluster_.node(node).host});
}

/// Calls `visit(node, reason)` for each thing that keeps a node from being used, but for the node's own
/// state.
template <typename Visit>
void Nodes::for_each_objection(Visit visit) const {
  const bool all_reachable = std::ranges::count(reachable_, false) == 0;
  for (NodeId node = 0; !all_reachable && node < cluster_.size(); ++node) {
    if (!reachable_[cluster_.site_of(node)]) visit(node, ReasonKind::kUnreachable);
  }
  for (const auto& [node, _] : drains_.timelines()) {
    if (context_.policy.drain_on_notice) visit(node, ReasonKind::kDraining);
  }
  for (const NodeId node : excluded()) visit(node, ReasonKind::kExcluded);
}

const std::vector<NodeId>& Nodes::excluded() const {
  if (std::exchange(excluded_at_, health_.version()) != health_.version()) excluded_ = health_.excluded();
  return excluded_;
}

const NodeSet& Nodes::usable() const {
  if (std::exchange(usable_at_, usable_version()) != usable_version()) usable_ = usable_but_for(std::nullopt);
  return usable_;
}

NodeSet Nodes::usable_but_for(std::optional<ReasonKind> overlooked) const {
  NodeSet usable = NodeSet::where(cluster_.size(),
                                  [&](NodeId node) { return cluster_.state(node) == NodeState::kRunning; });
  for_each_objection([&](NodeId node, ReasonKind kind) {
    if (kind != overlooked) usable.erase(node);
  });
  return usable;
}

std::vector<RuledOut> Nodes::ruled_out() const {
  std::map<Reason, NodeSet> by_reason;
  NodeSet counted(cluster_.size());
  for_each_objection([&](NodeId node, ReasonKind kind) {
    if (counted.contains(node)) return;
    counted.insert(node);
    Reason reason{kind};
    if (kind == ReasonKind::kExcluded) {
      const bool is_one_of_many = health_.exclusion(node) == Exclusion::kFailures && excluded().size() > 1;
      reason.detail = is_one_of_many ? "for failures" : why_excluded(node);
    }
    by_reason.try_emplace(reason, cluster_.size()).first->second.insert(node);
  });
  std::vector<RuledOut> all;
  all.reserve(by_reason.size());
  for (auto& [reason, nodes] : by_reason) all.push_back({std::move(nodes), reason});
  return all;
}

std::set<std::string> Nodes::blacklist(SiteId site) const {
  std::set<std::string> hosts;
  // The manager keeps away from the nodes that it is draining itself.
  auto nodes = excluded();
  std::ranges::copy_if(noticed_by_driver_, std::back_inserter(nodes),
                       [&](NodeId node) { return is_draining(node) && !is_dead(node); });
  for (const NodeId node : nodes) {
    if (cluster_.site_of(node) == site) hosts.insert(cluster_.node(node).host);
  }
  return hosts;
}

/// What follows the word "excluded".
std::string Nodes::why_excluded(NodeId node) const {
  if (health_.exclusion(node) == Exclusion::kConfigured) return "by configuration";
  if (health_.exclusion(node) == Exclusion::kScheduler) return "by the driver's scheduler";
  return "for failures, for " + describe(health_.excluded_until(node) - context_.now) + " more";
}

bool Nodes::is_draining(NodeId node) const {
  return context_.policy.drain_on_notice && drains_.timelines().contains(node);
}

bool Nodes::is_dead(NodeId node) const { return has_died(cluster_.state(node)); }

bool Nodes::is_occupied(NodeId node) const {
  return std::ranges::any_of(tags_.own.columns,
                             [&](const auto& tag) { return tag.second.on_node(node) > 0; });
}

bool Nodes::has_assumed(SiteId site) const {
  return std::ranges::any_of(
      assumed_, [&](NodeId node) { return cluster_.site_of(node) == site && is_occupied(node); });
}

bool Nodes::has_assumed(const GroupSpec& spec) const {
  return std::ranges::any_of(assumed_, [&](NodeId node) { return tags_.on_node(spec.name, node) > 0; });
}

Time Nodes::next_deadline() const { return std::min(health_.next_deadline(), drains_.next_deadline()); }

std::uint64_t Nodes::usable_version() const {
  return standings_ + health_.version() + cluster_.layout_version();
}

}  // namespace raddle::allocation
