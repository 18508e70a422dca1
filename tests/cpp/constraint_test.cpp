// Seeded properties of constraints, each held against a reference that looks at one node at a time.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "raddle/base/random.hpp"
#include "raddle/constraint/evaluator.hpp"
#include "raddle/constraint/hadoop.hpp"
#include "raddle/constraint/parser.hpp"
#include "raddle/constraint/printer.hpp"
#include "raddle/constraint/simplify.hpp"
#include "raddle/constraint/stages.hpp"

namespace raddle {
namespace {

using enum ConstraintKind;
using namespace std::chrono_literals;
using Strings = std::vector<std::string>;

constexpr int kSeeds = 1500;
constexpr const char* kOwnTag = "w";

struct Container {
  int application;  ///< 0 is ours.
  std::string tag;
  NodeId node;
};

std::string id_of(int application) { return "app" + std::to_string(application); }
std::string application_tag_of(int application) { return application == 1 ? "day" : "night"; }

/// A random cluster with containers on it, and the plain meaning of constraints there.
class World {
 public:
  explicit World(int seed, std::int32_t nodes = 12) : random_(seed) {
    cluster.set_site({.labels = random_.chance(0.8) ? std::nullopt : std::optional(Strings{"gpu"})});
    for (NodeId id = 0; id < nodes; ++id) {
      Node node{.host = "h" + std::to_string(id), .rack = pick({"/r0", "/r1", "/r2"})};
      node.label = pick({"", "", "", "", "gpu", "big"});
      node.attributes = {{"host", node.host}, {"rack", node.rack}};
      for (const auto* name : {"a", "b"}) {
        if (random_.chance(0.8)) node.attributes[name] = pick({"1", "2", "3"});
      }
      cluster.set_node(node);
    }
    for (int left = random_.below(4 * nodes); left > 0; --left) {
      containers_.push_back({random_.below(3), pick({kOwnTag, "x"}), random_.below(nodes)});
    }
  }

  Constraint constraint(int depth, bool timed = false) {
    if (depth == 0 || random_.chance(0.2)) return test();
    if (random_.chance(0.2)) return negation(constraint(depth - 1));
    if (timed && random_.chance(0.3))
      return after_waiting(1s * random_.below(4), constraint(depth - 1, timed));
    std::vector<Constraint> parts(random_.chance(0.05) ? 0 : 1 + random_.below(3));
    for (auto& part : parts) part = constraint(depth - 1, timed);
    return random_.chance(0.5) ? all_of(parts) : any_of(parts);
  }

  [[nodiscard]] TagCounts tags() const {
    const auto named = [](int application) {
      return ApplicationTags{id_of(application), {application_tag_of(application)}};
    };
    TagCounts counts{named(0), {named(1), named(2)}};
    for (const auto& [application, tag, node] : containers_) {
      (application == 0 ? counts.own : counts.others[application - 1]).columns[tag].add(cluster, node, 1);
    }
    return counts;
  }

  [[nodiscard]] bool allows(const Constraint& constraint, NodeId node, Duration waited = {}) const {
    const auto& label = cluster.node(node).label;
    return (label.empty() || names(constraint, label, waited)) && cluster.sites()[0].may_use(label) &&
           holds(constraint, node, waited);
  }

  /// Places workers on `nodes` in turn while one is allowed, up to `most`, and returns how many.
  int fill(const Constraint& constraint, std::span<const NodeId> nodes, int most) {
    const auto before = containers_.size();
    int placed = 0;
    for (; placed < most; ++placed) {
      const auto open = std::ranges::find_if(nodes, [&](NodeId node) { return allows(constraint, node); });
      if (open == nodes.end()) break;
      containers_.push_back({0, kOwnTag, *open});
    }
    containers_.resize(before);
    return placed;
  }

  Cluster cluster;

 private:
  std::string pick(const Strings& choices) { return choices[random_.below(choices.size())]; }
  Strings some(const Strings& choices) {
    return random_.chance(0.6) ? Strings{pick(choices)} : Strings{pick(choices), pick(choices)};
  }

  Scope wide_scope() { return Scope(pick({"rack", "rack", "rack", "a", "b"})); }

  TagTarget target() {
    TagTarget target{.tag = pick({kOwnTag, "x"})};
    if (random_.chance(0.4)) target.space = static_cast<TagNamespace>(random_.below(5));
    if (target.space == TagNamespace::kAppId) target.application = id_of(random_.below(3));
    if (target.space == TagNamespace::kAppTag) target.application = pick({"day", "night"});
    return target;
  }

  Constraint test() {
    const int kind = random_.below(20);
    if (kind < 2)
      return compared(pick({"a", "b"}), static_cast<Relation>(random_.below(4)),
                      pick({"1", "2.0", "2", "3"}));
    if (kind < 6)
      return attribute_in(pick({"a", "b", "rm.yarn.io/a"}), some({"1", "2", "3"}), random_.chance(0.4));
    if (kind < 7)
      return attribute_in(std::string(kPartitionKey), some({"", "gpu", "big"}), random_.chance(0.2));
    if (kind < 8) return on_hosts(some({"h0", "H0", "h1", "h2", "gone"}));
    if (kind < 10) return on_racks(some({"/r0", "r0", "/r1", "/r2"}));
    if (kind < 12) return max_per_node(1 + random_.below(3));
    if (kind < 13) return max_per(wide_scope(), 1 + random_.below(8));
    std::vector<TagTarget> targets{target()};
    if (random_.chance(0.3)) targets.push_back(target());
    const int min = random_.chance(0.5) ? 0 : random_.below(4);
    return tag_count(random_.chance(0.6) ? Scope() : wide_scope(), targets, min,
                     random_.chance(0.3) ? kUnlimited : min + random_.below(3));
  }

  static bool names(const Constraint& constraint, const std::string& label, Duration waited) {
    if (constraint->delay > waited) return false;
    return (constraint->name == kPartitionKey && std::ranges::count(constraint->values, label) > 0) ||
           std::ranges::any_of(constraint->children, [&](const auto& c) { return names(c, label, waited); });
  }

  [[nodiscard]] std::int64_t count(const TagTarget& target, const Scope& scope, NodeId node) const {
    return std::ranges::count_if(containers_, [&](const Container& c) {
      const std::array in_namespace{true, id_of(c.application) == target.application,
                                    application_tag_of(c.application) == target.application,
                                    c.application != 0, c.application == 0};
      const auto* value = value_in(scope, cluster.node(c.node));
      const bool near = value != nullptr && *value == *value_in(scope, cluster.node(node));
      return near && c.tag == target.tag && in_namespace.at(static_cast<std::size_t>(target.space));
    });
  }

  [[nodiscard]] bool holds(const Constraint& constraint, NodeId id, Duration waited) const {
    const auto& term = *constraint;
    const auto& node = cluster.node(id);
    const auto child_holds = [&](const Constraint& child) { return holds(child, id, waited); };
    const auto lists = [&](const std::string& value) { return std::ranges::count(term.values, value) > 0; };
    const auto found = node.attributes.find(term.name == "rm.yarn.io/a" ? "a" : term.name);
    if (value_in(term.scope, node) == nullptr) return false;
    switch (term.kind) {
      case kCompare: {
        if (found == node.attributes.end()) return false;
        const auto lead = std::stoi(found->second) - std::stoi(term.values[0]);
        return std::array{lead < 0, lead <= 0, lead >= 0, lead > 0}.at(
            static_cast<std::size_t>(term.relation));
      }
      case kSpread:
      case kSame:
      case kPrefer:
        return true;
      case kAnd:
        return std::ranges::all_of(term.children, child_holds);
      case kOr:
        return std::ranges::any_of(term.children, child_holds);
      case kNot:
        return !child_holds(term.children[0]);
      case kAfter:
        return waited >= term.delay && child_holds(term.children[0]);
      case kAttribute:
        if (term.name == kPartitionKey) return lists(node.label) != term.negated;
        return (found != node.attributes.end() && lists(found->second)) != term.negated;
      case kHosts:
        return lists(node.host) || lists("H" + node.host.substr(1));
      case kRacks:
        return lists(node.rack) || lists(node.rack.substr(1));
      case kCap:
        return count({.tag = kOwnTag}, term.scope, id) < term.max;
      case kTags:
        break;
    }
    return std::ranges::all_of(term.targets, [&](const TagTarget& target) {
      const auto there = count(target, term.scope, id);
      return term.min <= there && there <= term.max;
    });
  }

  Random random_;
  std::vector<Container> containers_;
};

std::vector<NodeId> allowed_in(const World& world, const Constraint& constraint, Duration waited = {}) {
  std::vector<NodeId> nodes;
  for (NodeId node = 0; node < world.cluster.size(); ++node) {
    if (world.allows(constraint, node, waited)) nodes.push_back(node);
  }
  return nodes;
}

TEST(ConstraintProperty, TextParsesBackEqual) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    const auto constraint = World(seed).constraint(4, true);
    ASSERT_TRUE(parse_constraint(to_string(constraint)) == constraint) << to_string(constraint);
  }
}

TEST(ConstraintProperty, SimplifyKeepsTheMeaningAtEveryStage) {
  int contradictions = 0;
  for (int seed = 0; seed < 4 * kSeeds; ++seed) {
    World world(seed);
    const auto constraint = world.constraint(4, true);
    const auto simpler = simplify(constraint);
    contradictions += simpler.is_nowhere() ? 1 : 0;
    for (const auto waited : {0s, 1s, 2s, 3s}) {
      ASSERT_EQ(allowed_in(world, simpler, waited), allowed_in(world, constraint, waited))
          << to_string(constraint) << " became " << to_string(simpler);
    }
  }
  EXPECT_GT(contradictions, 100);
}

TEST(ConstraintProperty, NothingHoldsTogetherWithItsNegation) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    const auto constraint = World(seed).constraint(2);
    ASSERT_TRUE(is_contradiction(all_of({constraint, negation(constraint)}))) << to_string(constraint);
  }
}

TEST(ConstraintProperty, StagesUnrollFallbacksAndOnlyWiden) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    World world(seed);
    const auto constraint = world.constraint(4, true);
    const auto stages = stages_of(constraint);
    ASSERT_EQ(stages.front().after, 0s);
    std::vector<NodeId> earlier;
    for (const auto waited : {0s, 1s, 2s, 3s}) {
      const auto& stage = std::ranges::upper_bound(stages, Duration(waited), {}, &Stage::after)[-1];
      const auto nodes = allowed_in(world, stage.constraint);
      ASSERT_FALSE(stage.constraint.has_fallback());
      ASSERT_EQ(nodes, allowed_in(world, constraint, waited)) << to_string(constraint);
      ASSERT_TRUE(std::ranges::includes(nodes, earlier)) << to_string(constraint);
      earlier = nodes;
    }
  }
}

TEST(ConstraintProperty, EvaluationMatchesTheReferenceAndCountsEachNodeOnce) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    World world(seed, seed % 20 == 0 ? 150 : 12);  // Large enough for sets of several words.
    const auto constraint = world.constraint(4);
    const auto tags = world.tags();
    const Evaluator evaluator(constraint, world.cluster, kOwnTag);
    const auto candidates = NodeSet::where(world.cluster.size(), [](NodeId node) { return node % 5 != 4; });
    ReasonCounts why;
    const auto allowed = evaluator.allowed(candidates, tags, &why);
    for (NodeId node = 0; node < world.cluster.size(); ++node) {
      const bool expected = world.allows(constraint, node);
      ASSERT_EQ(evaluator.allows(node, tags), expected) << to_string(constraint);
      ASSERT_EQ(allowed.contains(node), expected && candidates.contains(node)) << to_string(constraint);
    }
    const auto reasons = evaluator.reasons_by_node(tags);
    ReasonCounts one_by_one;
    (candidates - allowed).for_each([&](NodeId node) { ++one_by_one[*reasons[node]]; });
    ASSERT_EQ(why, one_by_one) << to_string(constraint);
  }
}

TEST(ConstraintProperty, RoomIsWhatPlacingOneByOneReaches) {
  constexpr int kEndless = 12;  // Past every bound that the generator writes.
  for (int seed = 0; seed < kSeeds; ++seed) {
    World world(seed);
    const auto constraint = world.constraint(3);
    const auto tags = world.tags();
    const Evaluator evaluator(constraint, world.cluster, kOwnTag);
    for (NodeId node = 0; node < world.cluster.size(); ++node) {
      const int reached = world.fill(constraint, {&node, 1}, kEndless);
      ASSERT_EQ(evaluator.room_on_node(node, tags), reached == kEndless ? kUnlimited : reached)
          << to_string(constraint);
      ASSERT_TRUE(evaluator.depends_on_own_tag() || reached == 0 || reached == kEndless);
    }
    for (const SharedDomains& domains : evaluator.own_scopes()) {
      const auto room = evaluator.room_in(*domains, tags);
      std::vector<std::vector<NodeId>> nodes_in(domains->size());
      for (NodeId node = 0; node < world.cluster.size(); ++node) nodes_in[domains->of(node)].push_back(node);
      for (DomainId domain = 0; domain < domains->size(); ++domain)
        ASSERT_GE(room[domain], world.fill(constraint, nodes_in[domain], kEndless)) << to_string(constraint);
    }
  }
}

void expect_only_what_hadoop_gets_right(const ConstraintTerm& term) {
  const bool is_composite = term.kind == kAnd || term.kind == kOr;
  EXPECT_TRUE(is_composite || term.kind == kTags || term.kind == kAttribute);
  EXPECT_TRUE(is_composite ? term.children.size() > 1 : term.values.size() + term.targets.size() == 1);
  for (const auto& child : term.children) EXPECT_FALSE(child.names_label());
}

TEST(ConstraintProperty, LoweringForHadoopKeepsTheMeaning) {
  int lowered_count = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    World world(seed);
    const auto constraint = world.constraint(4);
    try {
      const auto lowered = lower_for_hadoop(constraint, world.cluster, kOwnTag);
      ASSERT_EQ(allowed_in(world, lowered), allowed_in(world, constraint)) << to_string(constraint);
      if (!lowered.is_anywhere()) for_each_term(lowered, expect_only_what_hadoop_gets_right);
      ++lowered_count;
    } catch (const InputError& error) {
      ASSERT_TRUE(constraint.names_label() || beyond_hadoop(constraint) ||
                  allowed_in(world, constraint).empty())
          << error.what();
    }
  }
  EXPECT_GT(lowered_count, kSeeds / 3);
}

Cluster two_racks() {
  return Cluster({{.host = "a", .rack = "/r1"}, {.host = "b", .rack = "/r1"}, {.host = "c"}});
}

TEST(Evaluator, RackRoomCountsTheWholeRack) {
  const auto cluster = two_racks();
  TagCounts tags;
  tags.add(cluster, kOwnTag, 0, 2);
  const Evaluator capped(parse_constraint("and(max_per_rack(5):max_per_node(2))"), cluster, kOwnTag);
  EXPECT_EQ(capped.room_in(*capped.own_scopes().at(0), tags), (std::vector{3, 5}));
  EXPECT_TRUE(Evaluator(max_per_node(1), cluster, kOwnTag).own_scopes().empty());
}

TEST(TagColumn, SumsFollowANodeThatChangesItsValue) {
  Cluster cluster(
      {{.host = "a", .attributes = {{"zone", "1"}}}, {.host = "b", .attributes = {{"zone", "2"}}}});
  const auto by_zone = [&](const TagColumn& column) {
    const auto counts = column.by_domain(std::make_shared<const Domains>(cluster, Scope("zone")));
    return std::vector(counts.begin(), counts.end());
  };
  TagColumn column;
  column.add(cluster, 0, 2);
  EXPECT_EQ(by_zone(column), (std::vector{2, 0}));
  column.add(cluster, 1, 1);
  EXPECT_EQ(by_zone(column), (std::vector{2, 1}));
  cluster.set_node({.host = "b", .attributes = {{"zone", "1"}}});
  EXPECT_EQ(by_zone(column), (std::vector{3}));
  column.add(cluster, cluster.set_node({.host = "c"}), 4);
  EXPECT_EQ(by_zone(column), (std::vector{3, 4}));
}

TEST(Evaluator, TagsThatWeCannotSeeRuleNoNodeOut) {
  const auto cluster = two_racks();
  const TagCounts tags{.own = {.id = "ours"}, .others_visible = false};
  const auto allowed = [&](const char* text) {
    const Evaluator evaluator(parse_constraint(text), cluster, kOwnTag);
    const auto nodes = evaluator.allowed(NodeSet::all(3), tags);
    EXPECT_EQ(evaluator.allows(0, tags), nodes.contains(0));
    return nodes.count();
  };
  EXPECT_EQ(allowed("in,node,all/zk"), 3);
  EXPECT_EQ(allowed("not(notin,rack,not-self/zk)"), 3);
  EXPECT_EQ(allowed("and(in,node,app-tag/t/zk:hosts(a))"), 1);
  EXPECT_EQ(allowed("in,node,app-id/ours/zk"), 0);
}

TEST(Evaluator, ReachFollowsTheQueuesLabels) {
  const Cluster cluster({{.host = "a"}, {.host = "b", .label = "gpu"}, {.host = "c", .label = "big"}},
                        {{.default_label = "gpu", .labels = Strings{"gpu"}}});
  ReasonCounts why;
  const Evaluator evaluator(parse_constraint("or(anywhere:label(big))"), cluster, kOwnTag);
  EXPECT_TRUE(evaluator.allowed(NodeSet::all(3), {}, &why).contains(1));
  EXPECT_EQ(why, (ReasonCounts{{{ReasonKind::kOtherPartition, ""}, 1},
                               {{ReasonKind::kLabelNotAllowed, "big"}, 1}}));
}

TEST(Reason, AgreesWithItsCount) {
  EXPECT_EQ(describe({ReasonKind::kExcluded, "until 14:05"}, 1), "1 is excluded until 14:05");
  EXPECT_EQ(describe({ReasonKind::kExcluded, ""}, 3), "3 are excluded");
  EXPECT_EQ(describe({ReasonKind::kNodeCap, "2"}, 1), "1 is at the limit of 2 workers per node");
  EXPECT_EQ(describe({ReasonKind::kNodeCap, "2"}, 74), "74 are at the limit of 2 workers per node");
}

}  // namespace
}  // namespace raddle
