#include "raddle/constraint/constraint.hpp"

#include <algorithm>
#include <utility>

#include "raddle/constraint/printer.hpp"
#include "raddle/constraint/version.hpp"
#include "raddle/constraint/words.hpp"

namespace raddle {
namespace {

using enum ConstraintKind;

void require(bool holds, const char* complaint) {
  if (!holds) throw ConstraintError(complaint);
}

template <typename T>
void sort_distinct(std::vector<T>& items) {
  if (items.size() < 2) return;
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

void check_tags(const ConstraintTerm& term) {
  require(!term.targets.empty(), "a tag test needs at least one tag");
  for (const auto& target : term.targets) {
    require(!target.tag.empty(), "a tag must not be empty");
    const bool named = target.space == TagNamespace::kAppId || target.space == TagNamespace::kAppTag;
    require(named != target.application.empty(), "app-id and app-tag, and only they, name an application");
  }
  require(term.min >= 0 && term.max >= 0, "a cardinality must not be negative");
  if (term.min > term.max) {
    throw ConstraintError("the minimum, " + std::to_string(term.min) + ", is above the maximum, " +
                          std::to_string(term.max));
  }
}

void check_comparison(const ConstraintTerm& term) {
  require(!term.name.empty(), "an attribute's name must not be empty");
  require(term.name != kPartitionKey, "labels cannot be compared");
  if (is_version(term.values.at(0))) return;
  throw ConstraintError("a bound must be a whole number or a dotted version, such as 535 or 12.4; got '" +
                        words::printable(words::clipped(term.values.front(), 40)) + "'");
}

void check_preference(const Constraint& preferred) {
  require(!preferred.has_fallback(), "prefer cannot hold a timed fallback, as it never waits");
  for_each_term(preferred, [](const ConstraintTerm& term) {
    require(term.kind != kPrefer, "prefer cannot hold another prefer; join them with and");
  });
}

void check(const ConstraintTerm& term) {
  if (term.scope.is_attribute()) {
    require(!term.scope.name().empty(), "a scope is node, rack or an attribute's name, and is not empty");
    require(term.scope.name() != kPartitionKey, "labels cannot be a scope");
    require(lowered(term.scope.name()) != "host",
            "the scope of one host is node; an attribute named host is the scope rm.yarn.io/host");
  }
  switch (term.kind) {
    case kAnd:
    case kOr:
    case kSpread:
    case kSame:
      break;
    case kCompare:
      return check_comparison(term);
    case kPrefer:
      return check_preference(term.children.at(0));
    case kNot:
      require(!term.children.at(0).has_group_terms(), "spread, same and prefer cannot be negated");
      return require(!term.children.at(0).has_fallback(), "a timed fallback cannot be negated");
    case kAfter:
      return require(term.delay >= Duration::zero(), "a fallback's wait must not be negative");
    case kTags:
      return check_tags(term);
    case kAttribute:
      require(!term.name.empty(), "an attribute's name must not be empty");
      return require(!term.values.empty(), "an attribute test needs at least one value");
    case kHosts:
    case kRacks:
      return require(!term.values.empty() && !term.values.front().empty(),
                     "hosts and racks need at least one name, and no empty one");
    case kCap:
      return require(term.max > 0, "the most workers in a scope must be at least 1");
  }
}

}  // namespace

Constraint::Shared::Shared(ConstraintTerm&& checked)
    : term(std::move(checked)),
      text_size(own_text_size(term)),
      fallbacks(term.kind == kAfter ? 1 : 0),
      group_terms(is_group_term(term.kind) ? 1 : 0),
      names_label(term.name == kPartitionKey) {
  for (const auto& child : term.children) {
    const auto& below = child.shared();
    text_size += below.text_size;
    depth = std::max(depth, below.depth + 1);
    fallbacks += below.fallbacks;
    group_terms += below.group_terms;
    names_label = names_label || below.names_label;
  }
}

Constraint::Constraint(ConstraintTerm&& term) {
  sort_distinct(term.values);
  sort_distinct(term.targets);
  check(term);
  shared_ = std::make_shared<const Shared>(std::move(term));
  require(shared_->text_size <= kMaxConstraintBytes, "the constraint is longer than the limit of 1 MiB");
  require(shared_->depth <= kMaxConstraintDepth, "the constraint is nested deeper than the limit of 64");
  require(shared_->fallbacks <= kMaxFallbacks, "the constraint has more fallbacks than the limit of 64");
  require(shared_->group_terms <= kMaxGroupTerms,
          "the constraint has more of spread, same and prefer than the limit of 8");
}

const Constraint::Shared& Constraint::anywhere() {
  static const Shared kAnywhere(ConstraintTerm{});
  return kAnywhere;
}

bool Constraint::operator==(const Constraint& other) const {
  return shared_ == other.shared_ || **this == *other;
}

Constraint all_of(std::vector<Constraint> parts) {
  return Constraint({.kind = kAnd, .children = std::move(parts)});
}

Constraint any_of(std::vector<Constraint> parts) {
  return Constraint({.kind = kOr, .children = std::move(parts)});
}

Constraint nowhere() { return any_of({}); }

Constraint chain(ConstraintKind kind, const Constraint& left, const Constraint& right) {
  std::vector<Constraint> parts;
  parts.reserve(left->children.size() + right->children.size() + 2);
  for (const auto* operand : {&left, &right}) {
    if ((*operand)->kind == kind) {
      parts.insert(parts.end(), (*operand)->children.begin(), (*operand)->children.end());
    } else {
      parts.push_back(*operand);
    }
  }
  return parts.size() == 1 ? parts.front() : Constraint({.kind = kind, .children = std::move(parts)});
}

Constraint negation(Constraint constraint) {
  return Constraint({.kind = kNot, .children = {std::move(constraint)}});
}

Constraint after_waiting(Duration delay, Constraint constraint) {
  return Constraint({.kind = kAfter, .delay = delay, .children = {std::move(constraint)}});
}

Constraint tag_count(Scope scope, std::vector<TagTarget> targets, std::int32_t min, std::int32_t max) {
  return Constraint(
      {.kind = kTags, .scope = std::move(scope), .min = min, .max = max, .targets = std::move(targets)});
}

Constraint attribute_in(std::string name, std::vector<std::string> values, bool negated) {
  return Constraint(
      {.kind = kAttribute, .negated = negated, .name = std::move(name), .values = std::move(values)});
}

Constraint with_label(std::string label) {
  return attribute_in(std::string(kPartitionKey), {std::move(label)});
}

Constraint on_hosts(std::vector<std::string> hosts) {
  return Constraint({.kind = kHosts, .values = std::move(hosts)});
}

Constraint on_racks(std::vector<std::string> racks) {
  return Constraint({.kind = kRacks, .values = std::move(racks)});
}

Constraint compared(std::string name, Relation relation, std::string bound) {
  return Constraint(
      {.kind = kCompare, .relation = relation, .name = std::move(name), .values = {std::move(bound)}});
}

Constraint max_per(Scope scope, std::int32_t workers) {
  return Constraint({.kind = kCap, .scope = std::move(scope), .max = workers});
}

Constraint spread_over(Scope scope) { return Constraint({.kind = kSpread, .scope = std::move(scope)}); }

Constraint in_same(Scope scope) { return Constraint({.kind = kSame, .scope = std::move(scope)}); }

Constraint preferring(Constraint constraint) {
  return Constraint({.kind = kPrefer, .children = {std::move(constraint)}});
}

std::set<std::string> labels_named(const Constraint& constraint) {
  std::set<std::string> labels;
  for_each_term(constraint, [&](const ConstraintTerm& term) {
    if (term.name == kPartitionKey) labels.insert(term.values.begin(), term.values.end());
  });
  return labels;
}

}  // namespace raddle
