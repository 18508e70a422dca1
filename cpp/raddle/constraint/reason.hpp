#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace raddle {

/// Every way in which a node is ruled out. Beside each is what its detail holds, if it has one.
enum class ReasonKind : std::uint8_t {
  kNotRunning,  ///< "unhealthy", with the node's own report if it has one; or nothing.
  kDraining,
  kExcluded,  ///< What follows "excluded": "until 14:05", "by the scheduler", or nothing.
  kUnreachable,
  kOtherPartition,     ///< The node's label.
  kLabelNotAllowed,    ///< The node's label.
  kTooSmall,           ///< The amount wanted: "8 GiB".
  kFull,               ///< The amount wanted.
  kAttribute,          ///< The test, "os=rhel9"; or the attribute of a scope.
  kUnwantedAttribute,  ///< The values that are not wanted: "os=rhel7".
  kLabel,              ///< The label wanted.
  kHost,               ///< The test: "hosts(a,b)".
  kRack,               ///< The test: "racks(/r1)".
  kAffinity,           ///< The tag.
  kRackAffinity,       ///< The tag.
  kAntiAffinity,       ///< The tag.
  kRackAntiAffinity,   ///< The tag.
  kCardinality,        ///< The test.
  kNegation,           ///< The test that the node should have failed.
  kNoAlternative,      ///< The constraint, none of whose alternatives holds.
  kNodeCap,            ///< The cap: "2".
  kRackCap,            ///< The cap.
  kScopeCap,           ///< The test: "max_per(zone,2)".
  kComparison,         ///< The test: "driver>=535".
  kSpread,             ///< The scope.
  kSame,               ///< The scope.
};

struct Reason {
  ReasonKind kind;
  std::string detail;

  auto operator<=>(const Reason&) const = default;
};

/// Nodes by the reason that ruled them out. Each is counted once.
using ReasonCounts = std::map<Reason, std::int32_t>;

/// "43 lack os=rhel9", "1 is excluded until 14:05", "74 are at the limit of 2 workers per node".
std::string describe(const Reason& reason, std::int32_t nodes);

}  // namespace raddle
