#pragma once

// Draws a soak's cluster, groups and faults from a seed. The first site always recovers, and has room for
// every target, so whatever else happens the targets can be met in the end.

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "raddle/sim/tasks.hpp"
#include "raddle/sim/world.hpp"

namespace raddle::soak {

using namespace std::chrono_literals;
using sim::Fault;

inline constexpr Time kFaultsStop{120s};
inline constexpr Duration kLongestFault = 70s;  // From its notice to its node's return.
inline constexpr Duration kTimeLimit = 15s;
inline constexpr Time kCalm = kFaultsStop + kLongestFault;

/// A hard constraint in plain terms, so that the soak can judge it without the evaluator.
struct Rules {
  bool needs_linux = false;
  std::int32_t per_node = kUnlimited;
  std::int32_t per_rack = kUnlimited;
  std::int32_t per_zone = kUnlimited;
  bool needs_new_driver = false;
  bool spreads_over_zones = false;
  std::optional<Scope> same;
  GroupId apart_from = -1;
  std::string label;
};

struct Group {
  GroupSpec spec;
  Rules rules;
  Near near;
  std::int32_t count = 0;
  std::int32_t most = 0;  ///< The highest target that is sure to fit.
};

struct Plan {
  sim::WorldSettings world;
  Policy policy;
  std::vector<Group> groups;
  std::vector<Fault> faults;
  std::vector<bool> recovers;  ///< By site.
};

class Planner {
 public:
  explicit Planner(std::uint64_t seed) : random_(seed), for_scopes_(seed + 1), tight_(random_.chance(0.25)) {}

  Plan draw() {
    draw_policy();
    const int sites = random_.chance(0.4) ? between(2, 3) : 1;
    if (sites == 1)
      plan_.policy.gather_for = 30s;  // Among several, it must outlast the finding that some are stalled.
    for (int site = 0; site < sites; ++site) draw_site(site);
    for (int groups = tight_ ? between(1, 2) : between(1, 3); groups > 0; --groups) draw_group();
    if (random_.chance(0.2)) plan_.world.launch_time = 50ms;
    for (int faults = between(0, 12); faults > 0; --faults) draw_fault();
    return plan_;
  }

 private:
  // The first nodes of every site have these roles, and the others are drawn.
  static constexpr int kLinuxNodes = 3;  // n0 to n2
  static constexpr int kOtherNode = 3;
  static constexpr int kLabelledNode = 4;

  /// Zones cross racks and sites. Each has a node of the first site for every group that has no label.
  static std::string zone_of(int node) { return node < 2 || node == kOtherNode + 2 ? "a" : "b"; }

  int between(int least, int most) { return least + random_.below(most - least + 1); }
  Duration up_to(Duration most) { return Duration(1 + random_.below(most.count())); }

  void draw_policy() {
    Policy& policy = plan_.policy;
    if (random_.chance(0.15)) policy.strategy = Strategy::kSpark;
    policy.drain_on_notice = random_.chance(0.9);
    policy.health.max_failures_per_node = between(0, 2);
    policy.health.exclude_for = policy.drain.forget_after = 60s;
    policy.start_limit = policy.stable_after = 20s;
    policy.max_backoff = 8s;
    policy.health.window = 100s;  // Near its limit, a service waits for its failures to age.
    if (random_.chance(0.8)) policy.max_failures = policy.max_attempts = 1000;
    if (random_.chance(0.2)) policy.exclude = {"n5"};
    plan_.world.master_expiry = random_.chance(0.2) ? 70s : 140s;
    policy.give_up_after = plan_.world.master_expiry + 10s;
  }

  void draw_site(int index) {
    sim::SiteSettings site{.spec = {"site" + std::to_string(index), 1.0 * between(1, 3)}};
    site.manager.rules.minimum = site.manager.rules.increment = {{"memory", 1024}};
    if (random_.chance(0.5)) site.manager.rules.enforced = {{"memory"}};
    const bool is_full = index > 0 && random_.chance(0.2);
    if (index > 0 && random_.chance(0.3)) site.manager.queue_limit = {{"memory", 1024 * between(0, 4)}};
    for (int node = 0, nodes = between(5, 9); node < nodes; ++node) {
      const bool is_linux = node < kLinuxNodes || (node > kOtherNode && random_.chance(0.5));
      const Resources capacity{{"cores", 64}, {"memory", tight_ ? 2048 : 65536}};
      site.nodes.push_back({.host = "n" + std::to_string(node),
                            .rack = "/r" + std::to_string(node % 2),
                            .capacity = capacity,
                            .used = is_full ? capacity : Resources{},
                            .attributes = {{"os", is_linux ? "linux" : "bsd"},
                                           {"zone", zone_of(node)},
                                           {"driver", node > kLabelledNode ? "99" : "535.1"}},
                            .label = node == kLabelledNode ? "gpu" : ""});
    }
    plan_.world.sites.push_back(site);
    plan_.recovers.push_back(index == 0 || random_.chance(0.8));
    if (plan_.recovers.back()) return;
    const Time from = random_.chance(0.3) ? Time() : Time(up_to(kFaultsStop.time_since_epoch()));
    plan_.faults.push_back({.kind = Fault::Kind::kSilence, .at = from, .site = index});
  }

  void draw_group() {
    Group group{.spec = {.name = "g" + std::to_string(plan_.groups.size()),
                         .kind = random_.chance(0.5) ? GroupKind::kJob : GroupKind::kService,
                         .size = {{"cores", between(1, 2)}, {"memory", between(512, tight_ ? 1024 : 2048)}},
                         .checks_in = random_.chance(0.4),
                         .visible_tags = random_.chance(0.1)},
                .most = tight_ ? 3 : 8};
    if (!tight_) draw_rules(group);
    if (for_scopes_.chance(0.4)) draw_scoped_rules(group);
    group.count = group.spec.kind == GroupKind::kJob ? between(1, 12) : between(0, group.most);
    draw_life(group);

    const Cluster cluster(plan_.world.sites[0].nodes);
    if (random_.chance(0.5)) {
      group.near =
          std::make_shared<Blocks>(sim::lay_out_blocks(cluster, between(1, 30), between(1, 3), random_));
    } else if (group.spec.kind == GroupKind::kService && random_.chance(0.4)) {
      group.near = HostCounts{{{"n0", between(1, 9)}, {"n3", between(1, 9)}, {"elsewhere", 2}}, 9};
    }
    plan_.groups.push_back(group);
  }

  void draw_life(Group& group) {
    GroupSpec& spec = group.spec;
    if (spec.kind == GroupKind::kService) {
      spec.port = random_.chance(0.2);
      return;
    }
    spec.together = random_.chance(0.4);
    if (spec.together) group.count = between(1, group.most);
    spec.keep_going = !spec.together && random_.chance(0.2);
    if (random_.chance(0.1)) spec.time_limit = kTimeLimit;
    if (random_.chance(0.1)) {
      spec.policy = plan_.policy;
      spec.policy->locality_wait = up_to(5s);
      spec.policy->backoff = up_to(2s) - Duration(1);
    }
  }

  void draw_rules(Group& group) {
    Rules& rules = group.rules;
    std::vector<Constraint> parts;
    if (random_.chance(0.1)) {
      parts.push_back(with_label(rules.label = "gpu"));
      group.spec.visible_tags = false;  // YARN overlooks a label beside other tests, so that is refused.
    } else if (!plan_.groups.empty() && plan_.groups[0].rules.needs_linux && random_.chance(0.5)) {
      rules.apart_from = 0;
      const auto space = random_.chance(0.3) ? TagNamespace::kAll : TagNamespace::kSelf;
      parts.push_back(tag_count(Scope(), {{.space = space, .tag = "g0"}}, 0, 0));
    } else if (random_.chance(0.5)) {
      rules.needs_linux = true;
      parts.push_back(attribute_in("os", {"linux"}));
    }
    const bool has_one_node = !rules.label.empty() || rules.apart_from >= 0;
    if (random_.chance(0.4)) {
      parts.push_back(max_per_node(rules.per_node = between(1, 2)));
      group.most = rules.per_node * (has_one_node ? 1 : kLinuxNodes);
    } else if (random_.chance(0.3)) {
      parts.push_back(max_per_rack(rules.per_rack = between(1, 3)));
      group.most = rules.per_rack * (has_one_node ? 1 : 2);
    }
    if (random_.chance(0.2)) {
      parts.push_back(
          chain(ConstraintKind::kOr, attribute_in("os", {"bsd"}), after_waiting(5s, Constraint{})));
    }
    group.spec.constraint = all_of(parts);
  }

  /// The manager cannot place a group that has these, so they are for groups that no other may make it place.
  void draw_scoped_rules(Group& group) {
    Rules& rules = group.rules;
    if (group.spec.visible_tags || rules.apart_from >= 0 || !rules.label.empty()) return;
    std::vector<Constraint> parts{group.spec.constraint};
    const bool is_capped = rules.per_node < kUnlimited || rules.per_rack < kUnlimited;
    // While the first site is silent, a group may settle for good in one whose queue cannot hold it.
    const bool has_short_queue = std::ranges::any_of(
        plan_.world.sites, [](const sim::SiteSettings& site) { return !site.manager.queue_limit.empty(); });
    const int kind = for_scopes_.below(4);
    if (kind == 0 && !is_capped && !tight_) {
      parts.push_back(max_per(Scope("zone"), rules.per_zone = 1 + for_scopes_.below(3)));
      group.most = 2 * rules.per_zone;
    } else if (kind == 1 && rules.per_rack == kUnlimited) {
      rules.spreads_over_zones = true;
      parts.push_back(spread_over(Scope("zone")));
      group.most = tight_ ? 1 : std::min(group.most, 2 * std::min(rules.per_node, 4));
    } else if (kind == 2 && !is_capped && !tight_ && !has_short_queue) {
      rules.same = Scope(for_scopes_.chance(0.5) ? "rack" : "zone");
      parts.push_back(in_same(*rules.same));
    }
    if (for_scopes_.chance(0.3)) {
      rules.needs_new_driver = true;
      parts.push_back(compared("driver", Relation::kAtLeast, "535"));
    }
    if (plan_.policy.strategy == Strategy::kPlan && for_scopes_.chance(0.4))
      parts.push_back(preferring(for_scopes_.chance(0.5) ? on_hosts({"n1"}) : spread_over(Scope("rack"))));
    group.spec.constraint = all_of(parts);
  }

  void draw_fault() {
    Fault fault{.kind = static_cast<Fault::Kind>(between(0, static_cast<int>(Fault::Kind::kMessages))),
                .at = Time(up_to(random_.chance(0.3) ? Duration(6s) : kFaultsStop.time_since_epoch())),
                .until = kFaultsStop,
                .site = random_.below(static_cast<SiteId>(plan_.recovers.size())),
                .count = random_.chance(0.2) ? 9 : between(1, 3),
                .notice = up_to(random_.chance(0.5) ? 3s : 30s),
                .lasting = up_to(random_.chance(0.3) ? 3s : 40s),
                .delay = up_to(random_.chance(0.5) ? 2s : 20s),
                .replaced = random_.chance(0.3),
                .announced = random_.chance(0.7),
                .status = std::array{1, 137, -101, -104, -106, -1000}.at(between(0, 5)),
                .late = random_.unit() / 2,
                .lost = random_.unit() / 3,
                .duplicated = random_.unit()};
    fault.replaced = fault.replaced && fault.kind != Fault::Kind::kRecommission;
    if (random_.chance(0.3)) (random_.chance(0.5) ? fault.every : fault.mean_interval) = 5s + up_to(30s);
    if (random_.chance(0.1)) fault.slot = random_.below(5U);
    fault.or_elsewhere = random_.chance(0.5);
    if (fault.kind == Fault::Kind::kDrain && random_.chance(0.3)) {
      fault.notice.reset();  // It waits for ever, so someone must call it off.
      plan_.faults.push_back({.kind = Fault::Kind::kRecommission, .at = kCalm, .site = fault.site});
    }
    // A node that dies in a site that stays silent is never missed, and nothing could be done about it.
    const bool kills_nodes = fault.kind == Fault::Kind::kKillNode || fault.kind <= Fault::Kind::kSpot;
    if (plan_.recovers[*fault.site] || !kills_nodes) plan_.faults.push_back(fault);
  }

  Random random_;
  Random for_scopes_;
  bool tight_;  // Nodes hold two workers, so that jobs run in waves.
  Plan plan_;
};

}  // namespace raddle::soak
