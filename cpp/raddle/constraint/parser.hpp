#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "raddle/constraint/constraint.hpp"

namespace raddle {

/// Reads one expression in the grammar of docs/constraint-reference.md, keeping its written structure.
/// Throws a ConstraintError that points at the place. Its cost is the text's length, plus sorting names.
Constraint parse_constraint(std::string_view text);

struct SpecEntry {
  std::string tag;  ///< "" for a spec that is only a test of nodes; `count` is then 0.
  std::int32_t count = 0;
  std::optional<Constraint> constraint;
};

/// Reads `zk(3),notin,node,zk:hbase(5)`, or the older `zk=3,notin,node,zk:hbase=5`.
std::vector<SpecEntry> parse_spec(std::string_view text);

}  // namespace raddle
