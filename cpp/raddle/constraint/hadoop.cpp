#include "raddle/constraint/hadoop.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "raddle/constraint/clause.hpp"
#include "raddle/constraint/nodes_matching.hpp"
#include "raddle/constraint/printer.hpp"

namespace raddle {
namespace {

using enum ConstraintKind;

/// Protobuf reads 100 levels. A request takes four of them, and each `and` or `or` two.
constexpr std::int32_t kDeepestForHadoop = 48;

/// Each costs a pass over the constraint.
constexpr std::size_t kMostLabelsTried = 64;

[[noreturn]] void refuse(const Constraint& part, const std::string& why) {
  throw InputError("YARN cannot be sent " + excerpt(part) + ": " + why);
}

/// Joins by kAnd or kOr, leaving no `anywhere` or `nowhere` inside, since Hadoop has neither.
Constraint join(bool is_any, const std::vector<Constraint>& parts) {
  const auto joint = is_any ? kOr : kAnd;
  std::vector<Constraint> flat;
  for (const auto& part : parts) {
    if (is_any ? part.is_anywhere() : part.is_nowhere()) return part;
    if (part->kind == joint) {
      flat.insert(flat.end(), part->children.begin(), part->children.end());
    } else {
      flat.push_back(part);
    }
  }
  return flat.size() == 1 ? flat.front() : Constraint({.kind = joint, .children = std::move(flat)});
}

/// Of several values in one test, Hadoop would use only one.
Constraint lower_values(const std::string& name, const std::vector<std::string>& values, bool negated) {
  std::vector<Constraint> tests;
  tests.reserve(values.size());
  for (const auto& value : values) tests.push_back(attribute_in(name, {value}, negated));
  return join(!negated, tests);
}

Constraint lower_tags(const Constraint& test, bool negated) {
  if (!negated) return test;
  std::vector<Constraint> outside;
  if (test->min > 0) outside.push_back(tag_count(test->scope, test->targets, 0, test->min - 1));
  if (test->max < kUnlimited)
    outside.push_back(tag_count(test->scope, test->targets, test->max + 1, kUnlimited));
  return join(true, outside);
}

/// The values of an attribute that `nodes` have and no others do, if they all have one.
std::optional<std::vector<std::string>> values_picking(const NodeSet& nodes, const std::string& name,
                                                       const Cluster& cluster) {
  if (cluster.attribute(name) == nullptr) return std::nullopt;
  std::set<std::string> distinct;
  nodes.for_each([&](NodeId node) {
    if (const auto* value = attribute_of(cluster.node(node), name)) distinct.insert(*value);
  });
  const ConstraintTerm test{.kind = kAttribute, .name = name, .values = {distinct.begin(), distinct.end()}};
  return nodes_matching(cluster, test) == nodes ? std::optional(test.values) : std::nullopt;
}

Constraint lower_places(const Constraint& test, bool negated, const Cluster& cluster) {
  const std::string attribute = test->kind == kHosts ? "host" : "rack";
  const auto nodes = nodes_matching(cluster, *test);
  for (const auto& name : {attribute, "nm.yarn.io/" + attribute}) {
    if (const auto values = values_picking(nodes, name, cluster)) return lower_values(name, *values, negated);
  }
  refuse(test,
         "it can name a " + attribute + " only by a `" + attribute + "` attribute that tells them apart");
}

/// Hadoop cannot compare, so it is given the values that pass.
Constraint lower_comparison(const Constraint& test, bool negated, const Cluster& cluster) {
  auto values = values_passing(cluster, *test);
  // A node that passes may yet come, so the request stays one that can wait: for a value that no node has.
  if (values.empty()) values.push_back(to_string(test));
  std::ranges::sort(values);
  return lower_values(test->name, values, negated);
}

/// The clause for the nodes of one partition, where each label test is simply true or false.
Constraint lower(const Clause& clause, const std::string& label, const Cluster& cluster,
                 const std::string& own_tag) {
  const auto& term = *clause.source;
  if (clause.shape != Clause::Shape::kTest) {
    std::vector<Constraint> parts;
    parts.reserve(clause.parts.size());
    for (const auto& part : clause.parts) parts.push_back(lower(part, label, cluster, own_tag));
    return join(clause.shape == Clause::Shape::kAny, parts);
  }
  if (term.name == kPartitionKey) {
    return std::ranges::binary_search(term.values, label) != clause.negated ? Constraint() : nowhere();
  }
  if (term.kind == kAttribute) return lower_values(term.name, term.values, clause.negated);
  if (term.kind == kCompare) return lower_comparison(clause.source, clause.negated, cluster);
  if (term.kind == kHosts || term.kind == kRacks) return lower_places(clause.source, clause.negated, cluster);
  return lower_tags(as_tag_test(clause.source, own_tag), clause.negated);
}

}  // namespace

bool names_other_applications(const Constraint& constraint) {
  return std::ranges::any_of(constraint->children, names_other_applications) ||
         std::ranges::any_of(constraint->targets,
                             [](const TagTarget& target) { return target.space != TagNamespace::kSelf; });
}

std::optional<Constraint> beyond_hadoop(const Constraint& constraint) {
  if (is_group_term(constraint->kind) || constraint->scope.is_attribute()) return constraint;
  for (const auto& child : constraint->children) {
    if (auto part = beyond_hadoop(child)) return part;
  }
  return std::nullopt;
}

Constraint lower_for_hadoop(const Constraint& constraint, const Cluster& cluster,
                            const std::string& own_tag) {
  if (constraint.has_fallback()) refuse(constraint, "it cannot time a fallback");
  if (const auto part = beyond_hadoop(constraint)) refuse(*part, "it has no such test");
  const auto clause = clause_of(constraint);
  const auto default_label = cluster.sites().empty() ? std::string() : cluster.sites().front().default_label;
  auto labels = labels_named(constraint);
  if (labels.size() > kMostLabelsTried) refuse(constraint, "a request can ask for only one partition");
  labels.insert(default_label);

  // A request goes to one partition, which YARN reads only from a constraint that is a single test.
  std::optional<Constraint> lowered;
  for (const auto& label : labels) {
    const auto there = lower(clause, label, cluster, own_tag);
    if (there.is_nowhere()) continue;
    if (lowered) refuse(constraint, "a request can ask for only one partition");
    if (label != default_label && !there.is_anywhere()) {
      refuse(constraint, "it overlooks " + excerpt(with_label(label)) +
                             " beside other tests; make that the queue's default label");
    }
    lowered = label == default_label ? there : with_label(label);
  }
  if (!lowered) refuse(constraint, "it allows no node");
  if (lowered->depth() > kDeepestForHadoop)
    refuse(constraint, "it is nested deeper than the 48 levels that YARN reads");
  return *lowered;
}

}  // namespace raddle
