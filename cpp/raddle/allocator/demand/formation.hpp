#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "raddle/base/time.hpp"
#include "raddle/placement/freedom.hpp"

namespace raddle::allocation {

/// Where a group's `same` and `spread` let more workers go, from one round of planning to the next. Workers
/// may come in any order within it. It knows nothing of nodes that have been added since.
class Formation {
 public:
  /// What one stage opens.
  struct Opening {
    NodeSet nodes;
    std::vector<Cap> caps;
    bool is_one_region = false;  ///< It closes once a worker goes elsewhere, as another stage may let one.
  };

  /// The formation of a group with no `same` or `spread`. It admits any number of workers anywhere.
  Formation() = default;

  /// With no openings it admits nothing.
  explicit Formation(std::vector<Opening> by_stage) : by_stage_(std::move(by_stage)) {}

  [[nodiscard]] bool is_free() const { return !by_stage_; }

  /// How many more workers that have reached the stage may go to the node.
  [[nodiscard]] std::int32_t room_on(NodeId node, std::int32_t stage) const;
  [[nodiscard]] bool admits(NodeId node, std::int32_t stage) const {
    return is_free() || room_on(node, stage) > 0;
  }

  /// Whether the formation would admit a worker on the node, were it not for its caps.
  [[nodiscard]] bool covers(NodeId node, std::int32_t stage) const;

  /// The caps of the stage's own opening.
  [[nodiscard]] std::span<const Cap> caps(std::int32_t stage) const;

  void add(NodeId node);

 private:
  [[nodiscard]] std::span<const Opening> open_at(std::int32_t stage) const;

  std::optional<std::vector<Opening>> by_stage_;
};

/// Where a group stands in its search for a place, above all which value it has chosen for `same`. While it
/// has no container, it may choose another.
struct Mooring {
  NodeId anchor = kNoNode;  ///< A node that has the value.
  NodeSet passed_over;      ///< The nodes of values that looked free, and did not get the group started.
  Time looks_free_since = kNever;
  std::int32_t first_stage = 0;  ///< The group's workers have already broken the `same` of any earlier one.

  /// When a gang began to ask for its next run, however often it has given back its grants since.
  Time gathers_since = kNever;
  std::int32_t gang_runs = 0;  ///< How many it had had by then.
};

}  // namespace raddle::allocation
