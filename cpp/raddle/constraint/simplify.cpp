#include "raddle/constraint/simplify.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "raddle/cluster/cluster.hpp"
#include "raddle/constraint/printer.hpp"
#include "raddle/constraint/satisfiable.hpp"
#include "raddle/constraint/version.hpp"

namespace raddle {
namespace {

using enum ConstraintKind;
using Tests = std::span<const Constraint>;

Constraint constant(bool holds) { return holds ? Constraint() : nowhere(); }

Constraint tag_range(const ConstraintTerm& like, std::int32_t min, std::int32_t max) {
  if (min > max) return nowhere();
  if (min == 0 && max == kUnlimited && !like.scope.is_attribute()) return {};
  return tag_count(like.scope, like.targets, min, max);
}

/// The negation of a simplified constraint, without `not` where that is no longer.
Constraint opposite(const Constraint& constraint) {
  const auto& term = *constraint;
  if (constraint.is_anywhere() || constraint.is_nowhere()) return constant(constraint.is_nowhere());
  if (term.kind == kNot) return term.children.front();
  if (term.kind == kAttribute && !constraint.names_label())
    return attribute_in(term.name, term.values, !term.negated);
  // A node that lacks the scope's attribute fails the test with any range.
  if (term.scope.is_attribute()) return negation(constraint);
  if (term.targets.size() == 1 && term.max == 0) return tag_range(term, 1, kUnlimited);
  if (term.targets.size() == 1 && term.max == kUnlimited) return tag_range(term, 0, term.min - 1);
  return negation(constraint);
}

/// Tests with one key can be merged into one test. Others have a key only to be found when repeated.
std::string merge_key(ConstraintKind joint, const Constraint& part) {
  const auto& term = *part;
  const std::string scope = std::to_string(term.scope.name().size()) + " " + std::string(term.scope.name());
  if (term.kind == kAttribute && !part.names_label())
    return "=" + std::string(plain_attribute_name(term.name));
  if (term.kind == kCompare)
    return (is_lower_bound(term.relation) ? ">" : "<") + std::string(plain_attribute_name(term.name));
  if (term.kind == kCap) return "^" + scope;
  if (joint == kOr && term.kind == kHosts) return "#hosts";
  if (joint == kOr && term.kind == kRacks) return "#racks";
  if (joint == kAnd && term.targets.size() == 1) return "%" + scope + to_string(term.targets[0]);
  return to_string(part);
}

Constraint merge_attributes(ConstraintKind joint, Tests tests) {
  // Under `and`, a value must be in every `=` and in no `!=`. Under `or` the two change roles.
  const bool narrowing_is_negated = joint == kOr;
  std::map<std::string, std::size_t> narrowed_to;
  std::set<std::string> struck;
  std::size_t narrowing = 0;
  for (const auto& test : tests) {
    if (test->negated == narrowing_is_negated) {
      ++narrowing;
      for (const auto& value : test->values) ++narrowed_to[value];
    } else {
      struck.insert(test->values.begin(), test->values.end());
    }
  }
  const auto& name = tests.front()->name;
  if (narrowing == 0) return attribute_in(name, {struck.begin(), struck.end()}, !narrowing_is_negated);
  std::vector<std::string> kept;
  for (const auto& [value, times] : narrowed_to) {
    if (times == narrowing && !struck.contains(value)) kept.push_back(value);
  }
  return kept.empty() ? constant(joint == kOr) : attribute_in(name, std::move(kept), narrowing_is_negated);
}

/// One test for several with the same merge_key().
Constraint merge(ConstraintKind joint, Tests tests) {
  const auto& first = tests.front();
  if (std::ranges::count(tests, first) == std::ssize(tests)) return first;
  const auto upper = [](const Constraint& test) { return test->max; };
  const auto lower = [](const Constraint& test) { return test->min; };
  if (first->kind == kAttribute) return merge_attributes(joint, tests);
  if (first->kind == kCompare) {
    const bool wants_highest = (joint == kAnd) == is_lower_bound(first->relation);
    return wants_highest ? std::ranges::max(tests, cuts_lower) : std::ranges::min(tests, cuts_lower);
  }
  if (first->kind == kCap)
    return joint == kAnd ? std::ranges::min(tests, {}, upper) : std::ranges::max(tests, {}, upper);
  if (first->kind == kTags) {
    return tag_range(*first, std::ranges::max(tests, {}, lower)->min,
                     std::ranges::min(tests, {}, upper)->max);
  }
  std::vector<std::string> names;
  for (const auto& test : tests) names.insert(names.end(), test->values.begin(), test->values.end());
  return Constraint({.kind = first->kind, .values = std::move(names)});
}

/// Joins simplified parts by kAnd or kOr, in the order in which they were written.
Constraint join(ConstraintKind joint, Tests parts) {
  std::map<std::string, std::size_t> group_of;
  std::vector<std::vector<Constraint>> groups;
  for (const auto& part : parts) {
    for (const auto& inner : part->kind == joint ? Tests(part->children) : Tests(&part, 1)) {
      const auto [found, is_new] = group_of.emplace(merge_key(joint, inner), groups.size());
      if (is_new) groups.emplace_back();
      groups[found->second].push_back(inner);
    }
  }
  std::vector<Constraint> merged;
  merged.reserve(groups.size());
  for (const auto& group : groups) merged.push_back(merge(joint, group));

  const auto decisive = constant(joint == kOr);
  if (std::ranges::count(merged, decisive) > 0) {
    // Naming a label brings its partition within reach, so such a part matters even here.
    std::erase_if(merged, [](const Constraint& part) { return !part.names_label(); });
    merged.push_back(decisive);
  }
  return merged.size() == 1 ? merged.front() : Constraint({.kind = joint, .children = std::move(merged)});
}

Constraint rewrite(const Constraint& constraint) {
  const auto& term = *constraint;
  std::vector<Constraint> parts;
  parts.reserve(term.children.size());
  for (const auto& child : term.children) parts.push_back(rewrite(child));
  switch (term.kind) {
    case kAnd:
    case kOr:
      return join(term.kind, parts);
    case kNot:
      return opposite(parts.front());
    case kAfter:
      if (parts.front().is_nowhere()) return parts.front();
      return after_waiting(term.delay, parts.front());
    case kPrefer:
      if (parts.front().is_anywhere() || parts.front().is_nowhere()) return {};
      return preferring(parts.front());
    case kTags:
      return tag_range(term, term.min, term.max);
    default:
      return constraint;
  }
}

}  // namespace

Constraint simplify(const Constraint& constraint) {
  auto simpler = rewrite(constraint);
  return may_be_satisfiable(simpler) ? simpler : nowhere();
}

bool is_contradiction(const Constraint& constraint) { return simplify(constraint).is_nowhere(); }

}  // namespace raddle
