#include "raddle/constraint/reason.hpp"

#include <stdexcept>

namespace raddle {
namespace {

std::string partition(const std::string& label) {
  return label.empty() ? "the default partition" : "partition " + label;
}

std::string workers(const std::string& count) { return count + (count == "1" ? " worker" : " workers"); }

std::string predicate(const Reason& reason, bool one) {
  const auto verb = [&](const char* singular, const char* plural) {
    return std::string(one ? singular : plural);
  };
  const auto are = verb("is ", "are ");
  const auto hold = verb("holds ", "hold ");
  const auto in_racks_that_hold = verb("is in a rack that holds ", "are in racks that hold ");
  const auto& detail = reason.detail;
  using enum ReasonKind;
  switch (reason.kind) {
    case kNotRunning:
      return are + (detail.empty() ? "not running" : detail);
    case kDraining:
      return are + "draining";
    case kExcluded:
      return are + "excluded" + (detail.empty() ? "" : " " + detail);
    case kUnreachable:
      return are + "out of reach";
    case kOtherPartition:
      return are + "in " + partition(detail);
    case kLabelNotAllowed:
      return are + "in " + partition(detail) + " that the queue may not use";
    case kTooSmall:
      return are + "too small for " + detail;
    case kFull:
      return verb("does", "do") + " not have " + detail + " free";
    case kAttribute:
      return verb("lacks ", "lack ") + detail;
    case kUnwantedAttribute:
      return verb("has ", "have ") + detail;
    case kLabel:
      return are + "not in " + partition(detail);
    case kHost:
    case kRack:
      return are + "not in " + detail;
    case kAffinity:
      return hold + "no " + detail;
    case kRackAffinity:
      return in_racks_that_hold + "no " + detail;
    case kAntiAffinity:
      return "already " + hold + detail;
    case kRackAntiAffinity:
      return in_racks_that_hold + detail;
    case kCardinality:
    case kComparison:
    case kNoAlternative:
      return verb("fails ", "fail ") + detail;
    case kNegation:
      return verb("fails", "fail") + " not(" + detail + ")";
    case kNodeCap:
      return are + "at the limit of " + workers(detail) + " per node";
    case kRackCap:
      return are + "at the limit of " + workers(detail) + " per rack";
    case kScopeCap:
      return verb("has", "have") + " reached " + detail;
    case kSpread:
      return "would make the spread by " + detail + " uneven";
    case kSame:
      return verb("does", "do") + " not share the group's " + detail;
  }
  throw std::logic_error("a reason of no known kind");
}

}  // namespace

std::string describe(const Reason& reason, std::int32_t nodes) {
  return std::to_string(nodes) + " " + predicate(reason, nodes == 1);
}

}  // namespace raddle
