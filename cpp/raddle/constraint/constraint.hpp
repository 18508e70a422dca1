#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "raddle/base/error.hpp"
#include "raddle/base/time.hpp"
#include "raddle/cluster/domains.hpp"

namespace raddle {

inline constexpr std::size_t kMaxConstraintBytes = std::size_t{1} << 20U;
inline constexpr std::int32_t kMaxConstraintDepth = 64;
inline constexpr std::int32_t kMaxFallbacks = 64;

/// Of `spread`, `same` and `prefer` together. A plan may have to try each subset of them.
inline constexpr std::int32_t kMaxGroupTerms = 8;

/// The attribute name under which YARN tests a node's label.
inline constexpr std::string_view kPartitionKey = "yarn_node_partition/";

/// A constraint is malformed or past a limit.
class ConstraintError : public InputError {
 public:
  static constexpr std::int32_t kNoPosition = -1;

  explicit ConstraintError(const std::string& message, std::int32_t position = kNoPosition)
      : InputError(message), position_(position) {}

  /// Where in the parsed text, in characters from 0.
  [[nodiscard]] std::int32_t position() const { return position_; }

 private:
  std::int32_t position_;
};

enum class Relation : std::uint8_t { kBelow, kAtMost, kAtLeast, kAbove };

inline bool is_lower_bound(Relation relation) { return relation >= Relation::kAtLeast; }

/// Whether the line between passing and failing runs just above the bound, and not just below it.
inline bool cuts_above(Relation relation) {
  return relation == Relation::kAtMost || relation == Relation::kAbove;
}

/// Whose containers a tag test counts.
enum class TagNamespace : std::uint8_t { kAll, kAppId, kAppTag, kNotSelf, kSelf };

struct TagTarget {
  TagNamespace space = TagNamespace::kSelf;
  std::string application;  ///< The id of kAppId, or the application tag of kAppTag.
  std::string tag;

  auto operator<=>(const TagTarget&) const = default;
};

/// A node that lacks the attribute of a test's `scope` fails that test.
enum class ConstraintKind : std::uint8_t {
  kAnd,        ///< Every child holds. With no child: anywhere.
  kOr,         ///< Some child holds. With no child: nowhere.
  kNot,        ///< The one child does not hold.
  kAfter,      ///< The one child holds, and the worker has waited for `delay`.
  kTags,       ///< In `scope`, each of `targets` is on `min` to `max` containers, not counting the new one.
  kAttribute,  ///< Attribute `name` has one of `values`; if `negated`, it has none of them or is missing.
  kHosts,      ///< The node is one of `values`.
  kRacks,      ///< The node is in one of `values`.
  kCap,        ///< In `scope`, the worker's own group has at most `max` workers, counting the new one.
  kCompare,    ///< Attribute `name` is a version that stands in `relation` to the one of `values`.
  kSpread,     ///< No value of `scope` that has an allowed node has fewer of the group's workers than the
               ///< node's.
  kSame,       ///< All the group's workers have the node's value of `scope`.
  kPrefer,     ///< Every node passes, but those that pass the one child are used first.
};

/// Whether it speaks of the group as a whole.
inline bool is_group_term(ConstraintKind kind) { return kind >= ConstraintKind::kSpread; }

class Constraint;

/// One level of a constraint. Fields that its kind does not mention keep their defaults.
struct ConstraintTerm {
  ConstraintKind kind = ConstraintKind::kAnd;
  Scope scope;
  Relation relation = Relation::kBelow;
  bool negated = false;
  std::int32_t min = 0;
  std::int32_t max = 0;
  Duration delay{};
  std::string name;
  std::vector<std::string> values;  ///< Sorted and distinct.
  std::vector<TagTarget> targets;   ///< Sorted and distinct.
  std::vector<Constraint> children;

  bool operator==(const ConstraintTerm&) const = default;
};

/// Which nodes a worker may go to: an immutable tree, cheap to copy.
///
/// Every one is within the limits above, so its text parses back equal, and recursion over it is safe.
class Constraint {
 public:
  /// Allows every node.
  Constraint() = default;

  /// Sorts the term's lists. Throws ConstraintError if it is malformed or past a limit.
  explicit Constraint(ConstraintTerm&& term);

  const ConstraintTerm& operator*() const { return shared().term; }
  const ConstraintTerm* operator->() const { return &shared().term; }

  [[nodiscard]] bool is_anywhere() const { return is_empty(ConstraintKind::kAnd); }
  [[nodiscard]] bool is_nowhere() const { return is_empty(ConstraintKind::kOr); }
  [[nodiscard]] bool has_fallback() const { return shared().fallbacks > 0; }
  [[nodiscard]] bool has_group_terms() const { return shared().group_terms > 0; }
  [[nodiscard]] bool names_label() const { return shared().names_label; }

  /// The levels of and, or, not, after and prefer.
  [[nodiscard]] std::int32_t depth() const { return shared().depth; }

  /// Equal in structure, which is stricter than equal in meaning.
  bool operator==(const Constraint& other) const;

 private:
  struct Shared {
    explicit Shared(ConstraintTerm&& checked);

    ConstraintTerm term;
    std::size_t text_size;
    std::int32_t depth = 0;
    std::int32_t fallbacks;
    std::int32_t group_terms;
    bool names_label;
  };

  static const Shared& anywhere();
  [[nodiscard]] const Shared& shared() const { return shared_ ? *shared_ : anywhere(); }
  [[nodiscard]] bool is_empty(ConstraintKind kind) const {
    return shared().term.kind == kind && shared().term.children.empty();
  }

  std::shared_ptr<const Shared> shared_;
};

Constraint all_of(std::vector<Constraint> parts);
Constraint any_of(std::vector<Constraint> parts);
Constraint nowhere();

/// `left` and `right` under kAnd or kOr. An operand of that kind gives its parts, so chains stay shallow.
Constraint chain(ConstraintKind kind, const Constraint& left, const Constraint& right);

/// Refuses a fallback, whose opposite would take nodes away as time passes, and `spread`, `same` and
/// `prefer`.
Constraint negation(Constraint constraint);

/// No node until the worker has waited for `delay`, and from then on what `constraint` allows.
Constraint after_waiting(Duration delay, Constraint constraint);

Constraint tag_count(Scope scope, std::vector<TagTarget> targets, std::int32_t min, std::int32_t max);
Constraint attribute_in(std::string name, std::vector<std::string> values, bool negated = false);
Constraint with_label(std::string label);
Constraint on_hosts(std::vector<std::string> hosts);
Constraint on_racks(std::vector<std::string> racks);
Constraint compared(std::string name, Relation relation, std::string bound);
Constraint max_per(Scope scope, std::int32_t workers);
inline Constraint max_per_node(std::int32_t workers) { return max_per(Scope(), workers); }
inline Constraint max_per_rack(std::int32_t workers) { return max_per(Scope("rack"), workers); }
Constraint spread_over(Scope scope);
Constraint in_same(Scope scope);

/// Refuses a fallback or another preference inside.
Constraint preferring(Constraint constraint);

/// The labels that the constraint mentions, whose partitions it thereby brings within reach.
std::set<std::string> labels_named(const Constraint& constraint);

/// Calls `visit(term)` for every level, parents first.
template <typename Visit>
void for_each_term(const Constraint& constraint, const Visit& visit) {
  visit(*constraint);
  for (const auto& child : constraint->children) for_each_term(child, visit);
}

}  // namespace raddle
