#include "raddle/placement/attraction.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "raddle/cluster/node.hpp"

namespace raddle {
namespace {

/// Under an odd number of nots, a test must be made stricter for the whole to become looser.
Constraint loosened(const Constraint& constraint, const std::string& tag, bool negated) {
  if (constraint->kind == ConstraintKind::kPrefer) return constraint;
  if (!constraint->children.empty()) {
    ConstraintTerm term = *constraint;
    for (auto& child : term.children)
      child = loosened(child, tag, negated != (term.kind == ConstraintKind::kNot));
    return term == *constraint ? constraint : Constraint(std::move(term));
  }
  const auto is_own = [&](const TagTarget& target) {
    return target.tag == tag && target.space != TagNamespace::kNotSelf;
  };
  if (constraint->kind != ConstraintKind::kCap && std::ranges::none_of(constraint->targets, is_own))
    return constraint;

  // Failing a test that has a maximum can be brought about by adding workers.
  if (negated) return constraint->max == kUnlimited ? constraint : nowhere();
  if (constraint->min == 0) return constraint;
  // Written as a cardinality, this would be longer than the affinity, and might pass the limit on text.
  if (constraint->max == kUnlimited) return {};
  return tag_count(constraint->scope, constraint->targets, 0, constraint->max);
}

}  // namespace

Constraint without_attraction(const Constraint& constraint, const std::string& tag) {
  return loosened(constraint, tag, false);
}

}  // namespace raddle
