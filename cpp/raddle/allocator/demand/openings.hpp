#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "raddle/allocator/demand/demand.hpp"
#include "raddle/placement/planner.hpp"

namespace raddle::allocation {

/// By node, what other groups' planned workers will take.
using Reservations = std::map<NodeId, Resources>;

/// A cluster in which the reservations count as used. It is a copy only if there are any.
class ReservedCluster {
 public:
  ReservedCluster(const Cluster& cluster, const Reservations& reservations);
  const Cluster& operator*() const { return copy_ ? *copy_ : cluster_; }

 private:
  const Cluster& cluster_;
  std::optional<Cluster> copy_;
};

/// The group's containers that are being replaced: all, or those that count in one of the domains of
/// `around`. They count against its caps only on their own nodes. There are none unless its constraint counts
/// its workers more widely than that.
std::vector<const Container*> leavers_of(const Demand& demand, NodeId around = kNoNode);

/// The tags that bear on the group, as they will be once `leavers` have gone.
TagCounts tags_without(const Demand& demand, const std::vector<const Container*>& leavers);

/// Whether a leaving container would pass the group's wider tests if it stayed. A replacement may have its
/// place.
bool may_stay(const Demand& demand, const Container& container);

/// How many of the group's workers the site's queue would still give; kUnlimited until it has said.
std::int64_t headroom_slots(const Demand& demand, SiteId site);

/// Where one group's waiting workers could go, for the length of one round of asking.
///
/// It is an overlay: the workers that it reserves count in its tags, and those being replaced do not.
class Openings {
 public:
  Openings(const Demand& demand, const Reservations& of_others);

  /// Whether one more worker may be asked for there: capacity and the constraint count, free space does not.
  [[nodiscard]] bool is_eligible(NodeId node, std::int32_t stage) const;

  /// Whether the node would be eligible, were it not that a spread must first grow elsewhere.
  [[nodiscard]] bool is_held_back(NodeId node, std::int32_t stage) const;

  /// At most how many more workers may go to an eligible node, and to the domains of wider scopes.
  [[nodiscard]] std::int32_t room_on(NodeId node, std::int32_t stage) const;
  [[nodiscard]] std::vector<Cap> caps(std::int32_t stage) const;

  [[nodiscard]] bool has_any_eligible() const { return !eligible_.back().empty(); }

  /// Whether any of the rack's nodes is eligible.
  [[nodiscard]] bool has_eligible(RackId rack, std::int32_t stage) const;

  /// Whether any eligible node has free space.
  [[nodiscard]] bool has_free(std::int32_t stage) const;

  /// Whether a manager could grant the node to an open ask: it is usable, and large enough.
  [[nodiscard]] bool is_grantable(NodeId node) const { return grantable_.contains(node); }

  /// How many more workers fit in the node's free space.
  [[nodiscard]] std::int32_t free(NodeId node) const { return std::max(0, free_[node]); }

  /// The same, before any worker of any group has reserved a place there.
  [[nodiscard]] std::int32_t unreserved(NodeId node) const { return unreserved_[node]; }

  /// Whether the node would have room if other applications left, which it would not if this group fills it.
  [[nodiscard]] bool is_worth_waiting_for(NodeId node) const;

  /// The nodes that would be eligible if the group had no workers.
  [[nodiscard]] NodeSet eligible_when_empty(std::int32_t stage) const;

  [[nodiscard]] const TagCounts& tags() const { return tags_; }

  /// A request to place none of the group's workers on the nodes that are open to it.
  [[nodiscard]] PlanRequest request() const;

  /// Plans around the other groups' reservations.
  [[nodiscard]] Plan place(const PlanRequest& request) const;

  void reserve(NodeId node);

 private:
  const Demand& demand_;
  const Reservations& of_others_;
  TagCounts tags_;
  Formation formation_;
  std::vector<std::int32_t> unreserved_;
  std::vector<std::int32_t> free_;
  NodeSet grantable_;
  NodeSet open_;                   // Grantable, and not at its own cap with a leaver.
  std::vector<NodeSet> eligible_;  // By stage, before any reservation.
  bool has_reserved_ = false;

  // By stage and rack, how many of its first nodes are known not to be eligible: each is tested only once.
  mutable std::vector<std::vector<std::size_t>> passed_over_;
  mutable std::vector<NodeId> first_free_;  // By stage. No earlier node is both eligible and free.
};

}  // namespace raddle::allocation
