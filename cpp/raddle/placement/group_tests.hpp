#pragma once

// What `spread` and `same` say of a group as it stands.

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "raddle/cluster/tags.hpp"
#include "raddle/constraint/constraint.hpp"
#include "raddle/placement/room.hpp"

namespace raddle {

/// The nodes that have the values of all the group's workers in these scopes. None if the workers differ in
/// one.
std::optional<NodeSet> nodes_sharing(const Cluster& cluster, const std::set<Scope>& scopes,
                                     const TagColumn& group);

/// Those of `usable` whose values a spread is over: the stage would allow them if the group had no workers.
NodeSet nodes_to_spread_over(const Cluster& cluster, const Constraint& stage, const std::string& tag,
                             TagCounts tags, NodeSet usable);

/// The domains that have one of the nodes, in rising order.
std::vector<DomainId> domains_with(const NodeSet& nodes, const Domains& domains);

/// The nodes of `usable` on which one more worker would pass all of the stage but its `spread` and `same`, by
/// the first of those that it would fail. With `notes`, it adds a sentence for each, on where the group
/// stands.
std::vector<RuledOut> closed_by_group(const Cluster& cluster, const Constraint& stage, const std::string& tag,
                                      const TagCounts& tags, const NodeSet& usable,
                                      std::vector<std::string>* notes = nullptr);

/// `ruled_out`, and then what closed_by_group() adds for workers of `size` on the other running nodes.
std::vector<RuledOut> with_closed_by_group(std::vector<RuledOut> ruled_out, const Cluster& cluster,
                                           const Resources& size, const Constraint& stage,
                                           const std::string& tag, const TagCounts& tags,
                                           std::vector<std::string>* notes = nullptr);

/// The running nodes that are not ruled out, and that could hold a worker of `size` if they were empty.
NodeSet usable_nodes(const Cluster& cluster, const Resources& size, std::span<const RuledOut> ruled_out);

}  // namespace raddle
