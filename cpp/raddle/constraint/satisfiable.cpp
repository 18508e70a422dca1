#include "raddle/constraint/satisfiable.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "raddle/base/names.hpp"
#include "raddle/cluster/cluster.hpp"
#include "raddle/constraint/clause.hpp"
#include "raddle/constraint/version.hpp"

namespace raddle {
namespace {

using enum ConstraintKind;

constexpr std::int64_t kSearchSteps = 200'000;
constexpr std::size_t kDeepestChoice = 200;

/// The smallest statement about a node: a subject has a value, or a count is at least (or below) a number.
struct Fact {
  enum class Sort : std::uint8_t { kOnlyValue, kOneOfItsNames, kCount };

  Sort sort;
  std::int32_t subject;
  std::int64_t value;
  bool holds;
  bool in_rack = false;  ///< The count is of the rack, and not of the node.
};

/// Holds if all `facts` and `parts` do, or for a choice, if one does.
struct Formula {
  bool is_choice = false;
  std::vector<Fact> facts;
  std::vector<Formula> parts;
};

/// Breaks clauses into facts, numbering their subjects and values.
class Translator {
 public:
  explicit Translator(const Clause& whole) {
    collect_cuts(whole);
    std::ranges::sort(cuts_, cuts_lower);
  }

  Formula formula(const Clause& clause) {
    const auto& term = *clause.source;
    if (clause.shape == Clause::Shape::kTest) {
      if (is_group_term(term.kind)) return {};
      if (term.kind == kCompare) return comparison(clause.source, clause.negated);
      return term.kind == kTags || term.kind == kCap ? bounds(term, clause.negated)
                                                     : values(term, clause.negated);
    }
    Formula whole{.is_choice = clause.shape == Clause::Shape::kAny};
    for (const auto& part : clause.parts) whole.parts.push_back(formula(part));
    return whole;
  }

 private:
  void collect_cuts(const Clause& clause) {
    if (clause.shape == Clause::Shape::kTest && clause.source->kind == kCompare)
      cuts_.push_back(clause.source);
    for (const auto& part : clause.parts) collect_cuts(part);
  }

  /// The value is a version, and it is past so many of the lines that the comparisons draw, or is not.
  Formula comparison(const Constraint& test, bool negated) {
    const auto subject = subject_of(kCompare, test->name);
    const auto cut = std::ranges::lower_bound(cuts_, test, cuts_lower) - cuts_.begin();
    return {.is_choice = negated,
            .facts = {{Fact::Sort::kOneOfItsNames, subject, 0, !negated},
                      {Fact::Sort::kCount, subject, cut + 1, is_lower_bound(test->relation) != negated}}};
  }

  Formula bounds(const ConstraintTerm& term, bool negated) {
    const bool is_cap = term.kind == kCap;
    const auto attribute = term.scope.is_attribute() ? term.scope.name() : "";
    const auto subject = subject_of(kTags, attribute, is_cap ? TagTarget{} : term.targets[0]);
    Formula range{.is_choice = negated};
    if (!attribute.empty())  // The node has a value in the scope.
      range.facts.push_back({Fact::Sort::kOneOfItsNames, subject_of(kCap, attribute), 0, !negated});
    const auto add = [&](std::int64_t at_least, bool holds) {
      range.facts.push_back({Fact::Sort::kCount, subject, at_least, holds != negated, term.scope.is_rack()});
    };
    if (term.min > 0) add(term.min, true);
    if (is_cap || term.max < kUnlimited) add(std::int64_t{term.max} + (is_cap ? 0 : 1), false);
    return range;
  }

  Formula values(const ConstraintTerm& term, bool negated) {
    const auto subject = subject_of(term.kind, term.name);
    Formula choice{.is_choice = !negated};
    const auto sort = term.kind == kHosts ? Fact::Sort::kOneOfItsNames : Fact::Sort::kOnlyValue;
    for (std::string_view value : term.values) {
      if (term.kind == kRacks) value = plain_rack_name(value);
      const auto id = term.kind == kHosts ? values_.intern(lowered(value)) : values_.intern(value);
      choice.facts.push_back({sort, subject, id, !negated});
    }
    return choice;
  }

  std::int32_t subject_of(ConstraintKind kind, std::string_view attribute, TagTarget target = {}) {
    const Subject subject{kind, plain_attribute_name(attribute), std::move(target)};
    return subjects_.emplace(subject, static_cast<std::int32_t>(subjects_.size())).first->second;
  }

  using Subject = std::tuple<ConstraintKind, std::string, TagTarget>;
  std::map<Subject, std::int32_t> subjects_;
  std::vector<Constraint> cuts_;  // The comparisons, from the lowest line up.
  Names values_;
};

/// Facts assumed so far, none at odds with another.
class Assumptions {
 public:
  [[nodiscard]] std::size_t size() const { return trail_.size(); }

  bool add(const Fact& fact) {
    if (conflicts(fact)) return false;
    trail_.push_back(known_.insert({group(fact, fact.holds, fact.in_rack), fact.value}));
    return true;
  }

  void go_back_to(std::size_t size) {
    for (; trail_.size() > size; trail_.pop_back()) known_.erase(trail_.back());
  }

 private:
  using Group = std::tuple<std::int32_t, Fact::Sort, bool, bool>;
  using Known = std::multiset<std::pair<Group, std::int64_t>>;

  static Group group(const Fact& fact, bool holds, bool in_rack) {
    return {fact.subject, fact.sort, holds, in_rack};
  }

  [[nodiscard]] bool any_between(const Group& in, std::int64_t low, std::int64_t high) const {
    const auto found = known_.lower_bound({in, low});
    return found != known_.end() && found->first == in && found->second <= high;
  }

  [[nodiscard]] bool conflicts(const Fact& fact) const {
    const auto value = fact.value;
    if (fact.sort != Fact::Sort::kCount) {
      if (any_between(group(fact, !fact.holds, fact.in_rack), value, value)) return true;
      const auto held = group(fact, true, fact.in_rack);
      return fact.holds && fact.sort == Fact::Sort::kOnlyValue &&
             (any_between(held, 0, value - 1) || any_between(held, value + 1, kUnlimited));
    }
    // A rack holds at least what its node does.
    const auto opposed = [&](bool in_rack) {
      return any_between(group(fact, !fact.holds, in_rack), fact.holds ? 0 : value,
                         fact.holds ? value : kUnlimited);
    };
    return opposed(fact.in_rack) || opposed(fact.holds);
  }

  Known known_;
  std::vector<Known::iterator> trail_;
};

/// Backtracking: assumes all that is certain, then tries each way of making the open choices.
class Search {
 public:
  bool may_satisfy(const Formula& formula) { return assume(formula) && choose_from(0); }

 private:
  bool assume(const Formula& formula) {
    --steps_left_;
    if (formula.is_choice && formula.facts.size() + formula.parts.size() != 1) {
      choices_.push_back(&formula);
      return !formula.facts.empty() || !formula.parts.empty();
    }
    return std::ranges::all_of(formula.facts, [&](const Fact& fact) { return assume(fact); }) &&
           std::ranges::all_of(formula.parts, [&](const Formula& part) { return assume(part); });
  }

  bool assume(const Fact& fact) {
    --steps_left_;
    return assumed_.add(fact);
  }

  bool choose_from(std::size_t next) {
    if (next == choices_.size() || next == kDeepestChoice) return true;
    const auto works = [&, facts = assumed_.size(), choices = choices_.size()](const auto& option) {
      if (steps_left_ < 0 || (assume(option) && choose_from(next + 1))) return true;
      assumed_.go_back_to(facts);
      choices_.resize(choices);
      return false;
    };
    const Formula& choice = *choices_[next];
    return std::ranges::any_of(choice.facts, works) || std::ranges::any_of(choice.parts, works);
  }

  Assumptions assumed_;
  std::vector<const Formula*> choices_;
  std::int64_t steps_left_ = kSearchSteps;
};

}  // namespace

bool may_be_satisfiable(const Constraint& constraint) {
  const Clause whole = clause_of(constraint);
  return Search().may_satisfy(Translator(whole).formula(whole));
}

}  // namespace raddle
