#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "raddle/allocator/context.hpp"
#include "raddle/cluster/tags.hpp"
#include "raddle/placement/quota.hpp"
#include "raddle/placement/room.hpp"

namespace raddle::allocation {

/// A host as the driver names it: in one site, or in any.
using NamedHost = std::pair<std::string, std::optional<SiteId>>;

struct Notice {
  Time deadline;
  NoticeKind kind;
};

/// Owns what the allocator believes about the nodes: what they offer, what we hold on them, and which are
/// excluded or leaving.
class Nodes {
 public:
  /// Throws InputError if two sites have one name.
  Nodes(Context& context, const std::vector<SiteSpec>& sites);

  void set_rules(SiteId site, SiteRules rules);
  void set_quotas(SiteId site, std::vector<Quota> quotas);
  void set_reachable(SiteId site, bool reachable);

  /// Takes what a manager says of nodes. The ids of `suspects` are not given to new hosts.
  void take_reports(SiteId site, std::vector<Node> reports, bool is_first, const std::set<NodeId>& suspects);

  /// Marks as gone the site's nodes that a complete listing leaves out.
  void take_absences(SiteId site, const std::vector<Node>& listed);

  /// Returns the node of a container that an earlier driver held. Until a listing has it, only its name is
  /// known.
  NodeId assume(SiteId site, const std::string& host);

  /// Returns false if the notice was ignored. A notice for an unknown host is kept until a listing has the
  /// host.
  bool take_notice(const NamedHost& host, const Notice& notice);

  void set_scheduler_excluded(std::vector<std::string> hosts);
  void charge_failure(NodeId node) { health_.record_failure(node); }
  void pardon(NodeId node) { health_.pardon(node); }

  /// Counts `times` more of the group's containers on the node, in its tags and its use.
  void occupy(NodeId node, const GroupSpec& spec, std::int32_t times);

  /// Applies the rises in use that the site has reported. They wait for this call, which follows the grants
  /// that they may include, or our own containers would count twice and look like another application's.
  void settle_use(SiteId site);

  struct Changes {
    std::vector<NodeId> timelines;  ///< Their drain has begun, moved on, or been called off.
    std::vector<NodeId> renamed;    ///< Their host or rack has changed, so asks that name them are wrong.
  };

  /// Ends exclusions and moves drains on. Returns what has changed since the last call.
  Changes advance();

  /// Tells the driver which exclusions have begun or ended.
  void report_exclusions();

  /// Warns once of each name in a notice or an exclusion that matches no node.
  void warn_of_unknown_hosts();

  /// The one answer to whether anything may be asked for or launched on the node.
  [[nodiscard]] bool may_use(NodeId node) const { return usable().contains(node); }
  [[nodiscard]] const NodeSet& usable() const;

  /// What usable() would be if the objection `overlooked` did not count.
  [[nodiscard]] NodeSet usable_but_for(std::optional<ReasonKind> overlooked) const;

  [[nodiscard]] const std::vector<NodeId>& excluded() const;

  /// The running nodes that may not be used, by reason.
  [[nodiscard]] std::vector<RuledOut> ruled_out() const;

  /// The hosts that the site's manager would grant, and should not.
  [[nodiscard]] std::set<std::string> blacklist(SiteId site) const;

  [[nodiscard]] const Cluster& cluster() const { return cluster_; }
  [[nodiscard]] const std::vector<Quota>& quotas() const { return quotas_; }
  [[nodiscard]] const TagCounts& tags() const { return tags_; }
  [[nodiscard]] const NodeHealth& health() const { return health_; }
  [[nodiscard]] Timeline timeline(NodeId node) const { return drains_.timeline(node); }
  [[nodiscard]] bool is_draining(NodeId node) const;
  [[nodiscard]] bool is_dead(NodeId node) const;
  [[nodiscard]] bool is_reported_as_excluded(NodeId node) const {
    return reported_as_excluded_.contains(node);
  }
  [[nodiscard]] bool any_is_decommissioning() const { return !decommissioning_.empty(); }
  [[nodiscard]] bool holds_notice_for(const NamedHost& host) const { return early_notices_.contains(host); }

  /// Whether we hold containers on hosts of the site that are yet to be listed. Their racks could be any.
  [[nodiscard]] bool has_assumed(SiteId site) const;

  /// Whether the group has a container on such a host, in any site.
  [[nodiscard]] bool has_assumed(const GroupSpec& spec) const;

  [[nodiscard]] Time next_deadline() const;

  /// These three counters rise when usable() changes, when a manager reports on nodes, and at any change.
  [[nodiscard]] std::uint64_t usable_version() const;
  [[nodiscard]] std::uint64_t listing_version() const { return listings_; }
  [[nodiscard]] std::uint64_t version() const { return usable_version() + listings_ + occupations_; }

 private:
  NodeId add(SiteId site, Node node, const std::set<NodeId>& suspects);
  void update(NodeId id, Node node);
  void follow_state(NodeId id, NodeState before);
  bool give_notice(NodeId node, const Notice& notice);
  void follow_timelines();
  void resolve_exclusions();
  Event& emit(Event::Kind kind, NodeId node);
  [[nodiscard]] bool is_occupied(NodeId node) const;
  template <typename Visit>
  void for_each_objection(Visit visit) const;
  [[nodiscard]] std::string why_excluded(NodeId node) const;

  Context& context_;
  Cluster cluster_;
  TagCounts tags_{.others_visible = false};  // Only groups that have containers have a column.
  std::vector<bool> reachable_;              // The sessions, indexed by site.
  std::vector<Quota> quotas_;                // As if nothing were used.
  std::map<NodeId, Resources> risen_use_;    // As reported, of the kinds that have risen. See settle_use().
  std::set<NodeId> assumed_;
  std::set<NodeId> unlisted_;  // They count as gone only because a listing has left them out.
  std::set<NodeId> decommissioning_;
  std::set<NodeId> vacant_;  // Dead. A new host may take the id, so that churn costs no memory.

  NodeHealth health_;
  std::vector<std::string> scheduler_excluded_;
  std::set<NodeId> reported_as_excluded_;

  DecommissionTracker drains_;
  std::set<NodeId> noticed_by_driver_;  // Their manager does not know, so its "running" proves nothing.
  std::map<NamedHost, Notice> early_notices_;
  std::set<std::pair<std::string, std::string>> warned_of_;  // Who named each unknown host, and the name.

  Changes changes_;
  std::uint64_t resolved_layout_ = 0;
  std::uint64_t standings_ = 0;
  std::uint64_t listings_ = 0;
  std::uint64_t occupations_ = 0;

  // Each is kept with the version that it was worked out from.
  mutable std::vector<NodeId> excluded_;
  mutable std::uint64_t excluded_at_ = 0;
  mutable NodeSet usable_;
  mutable std::optional<std::uint64_t> usable_at_;
};

}  // namespace raddle::allocation
