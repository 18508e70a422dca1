#include "raddle/constraint/group_terms.hpp"

#include <algorithm>
#include <utility>

namespace raddle {
namespace {

using enum ConstraintKind;

/// The constraint with `replacement(term)` for each `spread`, `same` and `prefer`.
template <typename Replace>
Constraint with_replaced(const Constraint& constraint, const Replace& replacement) {
  if (!constraint.has_group_terms()) return constraint;
  if (is_group_term(constraint->kind)) return replacement(constraint);
  ConstraintTerm term = *constraint;
  for (auto& child : term.children) child = with_replaced(child, replacement);
  return Constraint(std::move(term));
}

/// Without the `anywhere` and `nowhere` that stand under `and` and `or`. It is only for comparing.
Constraint folded(const Constraint& constraint) {
  if (constraint->kind != kAnd && constraint->kind != kOr) return constraint;
  const bool is_any = constraint->kind == kOr;
  std::vector<Constraint> parts;
  for (const auto& child : constraint->children) {
    auto part = folded(child);
    if (is_any ? part.is_anywhere() : part.is_nowhere()) return part;
    if (!part.is_anywhere() && !part.is_nowhere()) parts.push_back(std::move(part));
  }
  return parts.size() == 1 ? parts.front()
                           : Constraint({.kind = constraint->kind, .children = std::move(parts)});
}

void collect_terms(const Constraint& constraint, ConstraintKind kind, std::vector<Constraint>& terms) {
  if (constraint->kind == kind && std::ranges::count(terms, constraint) == 0) terms.push_back(constraint);
  if (!constraint.has_group_terms() || constraint->kind == kPrefer) return;
  for (const auto& child : constraint->children) collect_terms(child, kind, terms);
}

}  // namespace

std::vector<Alternative> alternatives_of(const Constraint& stage) {
  std::vector<Constraint> tests;
  collect_terms(stage, kSame, tests);
  collect_terms(stage, kSpread, tests);
  if (tests.empty()) return {{.constraint = stage}};

  // A set of tests is a number with a bit for each. Its subsets are lower numbers.
  std::vector<Constraint> remainders;
  std::vector<Alternative> alternatives;
  for (std::size_t kept = 0; kept < std::size_t{1} << tests.size(); ++kept) {
    const auto holds = [&](const Constraint& term) {
      const auto place = std::ranges::find(tests, term) - tests.begin();
      return term->kind == kPrefer || (kept >> place & 1U) != 0;
    };
    const auto verdict = [&](const Constraint& term) { return holds(term) ? Constraint() : nowhere(); };
    remainders.push_back(folded(with_replaced(stage, verdict)));
    bool is_useful = !remainders.back().is_nowhere();
    for (std::size_t bit = 1; bit <= kept; bit *= 2)
      is_useful = is_useful && ((kept & bit) == 0 || remainders[kept - bit] != remainders.back());
    if (!is_useful) continue;

    Alternative& alternative = alternatives.emplace_back();
    alternative.constraint =
        with_replaced(stage, [&](const Constraint& term) { return holds(term) ? term : nowhere(); });
    for (const auto& test : tests) {
      if (holds(test)) (test->kind == kSame ? alternative.same : alternative.spread).insert(test->scope);
    }
  }
  std::ranges::stable_sort(alternatives, std::greater(),
                           [](const Alternative& each) { return each.same.size() + each.spread.size(); });
  return alternatives;
}

std::vector<Constraint> terms_in(const Constraint& constraint, ConstraintKind kind) {
  std::vector<Constraint> terms;
  collect_terms(constraint, kind, terms);
  return terms;
}

Constraint insisting_on(const Constraint& stage, const Constraint& preference) {
  return with_replaced(
      stage, [&](const Constraint& term) { return term == preference ? term->children.front() : term; });
}

}  // namespace raddle
