#pragma once

#include <string>
#include <vector>

#include "raddle/cluster/cluster.hpp"
#include "raddle/cluster/node_set.hpp"
#include "raddle/constraint/constraint.hpp"

namespace raddle {

/// The nodes that have one of the test's values: of its attribute or label, or as their host or rack. For a
/// comparison, those whose value passes it.
NodeSet nodes_matching(const Cluster& cluster, const ConstraintTerm& test);

/// The values of the cluster's nodes that pass a comparison.
std::vector<std::string> values_passing(const Cluster& cluster, const ConstraintTerm& comparison);

/// The nodes that have a value in the scope.
NodeSet nodes_in_scope(const Cluster& cluster, const Scope& scope);

}  // namespace raddle
