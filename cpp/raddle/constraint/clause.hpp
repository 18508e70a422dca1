#pragma once

#include <vector>

#include "raddle/constraint/constraint.hpp"

namespace raddle {

/// A constraint in the form that is easiest to reason on: `not` stands only on tests, a tag test has one
/// tag, no `and` is directly in an `and` nor `or` in an `or`, every fallback's wait is over, and no
/// preference is left.
struct Clause {
  enum class Shape : std::uint8_t { kAll, kAny, kTest };

  Shape shape = Shape::kAll;
  std::vector<Clause> parts;

  /// The test; or for kAll and kAny, what the user wrote.
  Constraint source;

  /// The clause holds where `source` does not.
  bool negated = false;
};

/// Always a kAll, whose parts are the separate demands of the constraint.
Clause clause_of(const Constraint& constraint);

/// A kCap as the tag test that means the same, and a kTags unchanged.
Constraint as_tag_test(const Constraint& test, const std::string& own_tag);

}  // namespace raddle
