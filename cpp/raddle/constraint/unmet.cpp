#include "raddle/constraint/unmet.hpp"

#include <set>
#include <string_view>

#include "raddle/constraint/nodes_matching.hpp"
#include "raddle/constraint/printer.hpp"

namespace raddle {
namespace {

constexpr std::size_t kMostUnmetTests = 3;
constexpr std::size_t kMostSpellings = 8;
constexpr std::size_t kLongestSpelling = 80;

using Spellings = std::set<std::string_view>;

std::string list_spellings(const Spellings& spellings) {
  std::string text;
  std::size_t listed = 0;
  for (const auto spelling : spellings) {
    if (listed == kMostSpellings) break;
    if (spelling.size() > kLongestSpelling) continue;
    text += (listed++ == 0 ? "\"" : ", \"") + std::string(spelling) + "\"";
  }
  const auto left = spellings.size() - listed;
  return left == 0 ? text : text + (listed == 0 ? "" : " and ") + std::to_string(left) + " more";
}

/// "the racks are ...", or whatever else the nodes have in place of what `test` asks for.
std::string what_nodes_have(const Cluster& cluster, const ConstraintTerm& test) {
  Spellings spellings;
  if (test.kind == ConstraintKind::kRacks) {
    for (const Node& node : cluster.nodes()) spellings.insert(node.rack);
    return "the racks are " + list_spellings(spellings);
  }
  if (test.name == kPartitionKey) {
    for (const auto& [partition, _] : cluster.partitions()) spellings.insert(partition.second);
    return "the labels are " + list_spellings(spellings);
  }
  const auto name = test.scope.is_attribute() ? test.scope.name() : test.name;
  if (const NodesByValue* attribute = cluster.attribute(name)) {
    for (const auto& [value, _] : *attribute) spellings.insert(value);
    return "its values are " + list_spellings(spellings);
  }
  for (const Node& node : cluster.nodes()) {
    for (const auto& [other, _] : node.attributes) spellings.insert(other);
  }
  return spellings.empty() ? "they have no attributes" : "the attributes are " + list_spellings(spellings);
}

/// The tests of an attribute, label, rack or scope that a node would want to pass, and not to fail.
void collect_wanted(const Constraint& constraint, bool wanted, std::vector<Constraint>& tests) {
  const auto kind = constraint->kind;
  const bool names_values = kind == ConstraintKind::kAttribute || kind == ConstraintKind::kCompare ||
                            kind == ConstraintKind::kRacks;
  if ((names_values || constraint->scope.is_attribute()) && wanted && !constraint->negated)
    tests.push_back(constraint);
  for (const auto& child : constraint->children)
    collect_wanted(child, wanted != (kind == ConstraintKind::kNot), tests);
}

}  // namespace

std::vector<std::string> unmet_tests(const Cluster& cluster, const Constraint& constraint) {
  std::vector<Constraint> tests;
  collect_wanted(constraint, true, tests);
  if (tests.empty() || cluster.size() == 0) return {};

  std::vector<std::string> notes;
  for (const auto& test : tests) {
    const bool is_scoped = test->scope.is_attribute();
    if (!(is_scoped ? nodes_in_scope(cluster, test->scope) : nodes_matching(cluster, *test)).empty())
      continue;
    notes.push_back("no node passes " + excerpt(test) + ": " + what_nodes_have(cluster, *test));
    if (notes.size() == kMostUnmetTests) break;
  }
  return notes;
}

}  // namespace raddle
