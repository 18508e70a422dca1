#include "raddle/constraint/clause.hpp"

namespace raddle {
namespace {

using enum ConstraintKind;
using Shape = Clause::Shape;

void add(Clause& parent, const Constraint& constraint, bool negated) {
  const auto& term = *constraint;
  if (term.kind == kPrefer) return add(parent, Constraint(), negated);
  if (term.kind == kNot || term.kind == kAfter || term.children.size() == 1) {
    return add(parent, term.children.front(), negated != (term.kind == kNot));
  }
  if (term.negated) return add(parent, attribute_in(term.name, term.values), !negated);
  if (term.kind != kAnd && term.kind != kOr && term.targets.size() <= 1) {
    parent.parts.push_back({.shape = Shape::kTest, .source = constraint, .negated = negated});
    return;
  }
  const auto shape = (term.kind == kOr) != negated ? Shape::kAny : Shape::kAll;
  if (shape != parent.shape)
    parent.parts.push_back({.shape = shape, .source = constraint, .negated = negated});
  Clause& owner = shape == parent.shape ? parent : parent.parts.back();
  for (const auto& child : term.children) add(owner, child, negated);
  for (const auto& target : term.targets)
    add(owner, tag_count(term.scope, {target}, term.min, term.max), negated);
}

}  // namespace

Clause clause_of(const Constraint& constraint) {
  Clause root{.source = constraint};
  add(root, constraint, false);
  return root;
}

Constraint as_tag_test(const Constraint& test, const std::string& own_tag) {
  return test->kind == kCap ? tag_count(test->scope, {{.tag = own_tag}}, 0, test->max - 1) : test;
}

}  // namespace raddle
