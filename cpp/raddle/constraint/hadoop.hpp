#pragma once

#include <optional>
#include <string>

#include "raddle/cluster/cluster.hpp"
#include "raddle/constraint/constraint.hpp"

namespace raddle {

/// Whether a tag test looks beyond our own application, which only the resource manager can do.
bool names_other_applications(const Constraint& constraint);

/// The first part that YARN cannot be told of on any cluster: `spread`, `same`, `prefer`, or a count in the
/// scope of an attribute.
std::optional<Constraint> beyond_hadoop(const Constraint& constraint);

/// One stage of a constraint, with the same meaning on `cluster`, in only what Hadoop's evaluator gets right:
/// `and` and `or` of tests with one tag or one value each. Caps become cardinalities of `own_tag`; hosts and
/// racks become tests of the nodes' `host` and `rack` attributes. Constraint{} means that none need be sent.
///
/// Throws an InputError that names the part which cannot be said.
Constraint lower_for_hadoop(const Constraint& constraint, const Cluster& cluster, const std::string& own_tag);

}  // namespace raddle
