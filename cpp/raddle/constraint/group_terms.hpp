#pragma once

// `spread`, `same` and `prefer` speak of a group as a whole, and not of one node. These functions take them
// out of one stage of a constraint, which leaves what an Evaluator can judge.

#include <set>
#include <vector>

#include "raddle/constraint/constraint.hpp"

namespace raddle {

/// One way to pass a constraint: the group keeps these tests, and each worker passes `constraint`.
struct Alternative {
  std::set<Scope> same;
  std::set<Scope> spread;
  Constraint constraint;  ///< With the other `same` and `spread` tests taken to fail.
};

/// Those that can pass some node, and keep no test for nothing. The ones that keep most come first. Unless a
/// test stands under `or`, there is at most one.
std::vector<Alternative> alternatives_of(const Constraint& stage);

/// The distinct terms of one kind, in the order written. Those inside a preference are left out.
std::vector<Constraint> terms_in(const Constraint& constraint, ConstraintKind kind);

/// The stage with what `preference` prefers in its place.
Constraint insisting_on(const Constraint& stage, const Constraint& preference);

}  // namespace raddle
