#include "raddle/constraint/printer.hpp"

#include <type_traits>

#include "raddle/cluster/node.hpp"
#include "raddle/constraint/words.hpp"

namespace raddle {
namespace {

/// Stands in for a string where only the length of one level is wanted.
struct Measure {
  std::size_t size = 0;

  void operator+=(std::string_view text) { size += text.size(); }
  void operator+=(char /*character*/) { ++size; }
};

template <typename Out>
void print(Out& out, const ConstraintTerm& term);

template <typename Out>
void print_name(Out& out, std::string_view name, bool slash_separates = false) {
  const auto is_bare = [&](char c) { return words::is_bare(c) && !(slash_separates && c == '/'); };
  if (!name.empty() && std::ranges::all_of(name, is_bare) && !words::starts_tag_test(name)) {
    out += name;
    return;
  }
  out += '"';
  for (const char c : name) {
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  out += '"';
}

template <typename Out>
void print_values(Out& out, const ConstraintTerm& term) {
  for (const auto& value : term.values) {
    if (&value != term.values.data()) out += ',';
    print_name(out, value);
  }
}

template <typename Out>
void print_target(Out& out, const TagTarget& target) {
  if (target.space != TagNamespace::kSelf) {
    out += words::kNamespaces.at(static_cast<std::size_t>(target.space));
    out += '/';
  }
  if (!target.application.empty()) {
    print_name(out, target.application, true);
    out += '/';
  }
  print_name(out, target.tag, true);
}

template <typename Out>
void print_tag_test(Out& out, const ConstraintTerm& term) {
  const bool is_affinity = term.min == 1 && term.max == kUnlimited;
  const bool has_numbers = !is_affinity && term.max != 0;
  if (has_numbers) {
    out += "cardinality";
  } else {
    out += is_affinity ? "in" : "notin";
  }
  out += ',';
  print_name(out, term.scope.name());
  for (const auto& target : term.targets) {
    out += ',';
    print_target(out, target);
  }
  if (!has_numbers) return;
  for (const auto number : {term.min, term.max}) {
    out += ',';
    out += std::to_string(number);
  }
}

/// `opening`, then the term's values or children, whichever it has, and the closing bracket.
template <typename Out>
void print_bracket(Out& out, std::string_view opening, const ConstraintTerm& term) {
  out += opening;
  print_values(out, term);
  for (const auto& child : term.children) {
    if (&child != term.children.data()) out += ':';
    if constexpr (!std::is_same_v<Out, Measure>) print(out, *child);
  }
  out += ')';
}

std::string exact_text(Duration delay) {
  if (delay == Duration::zero()) return "0s";
  const auto& [name, length] = *std::ranges::find_if(
      words::kTimeUnits, [&](const auto& unit) { return (delay % unit.second).count() == 0; });
  return std::to_string(delay / length).append(name);
}

template <typename Out>
void print(Out& out, const ConstraintTerm& term) {
  using enum ConstraintKind;
  switch (term.kind) {
    case kAnd:
    case kOr:
      if (!term.children.empty()) return print_bracket(out, term.kind == kAnd ? "and(" : "or(", term);
      out += term.kind == kAnd ? "anywhere" : "nowhere";
      return;
    case kNot:
      return print_bracket(out, "not(", term);
    case kAfter:
      return print_bracket(out, "after(" + exact_text(term.delay) + ":", term);
    case kTags:
      return print_tag_test(out, term);
    case kAttribute:
      if (term.name == kPartitionKey && !term.negated) return print_bracket(out, "label(", term);
      print_name(out, term.name);
      out += term.negated ? "!=" : "=";
      return print_values(out, term);
    case kHosts:
      return print_bracket(out, "hosts(", term);
    case kRacks:
      return print_bracket(out, "racks(", term);
    case kCap:
      if (term.scope.is_attribute()) {
        out += "max_per(";
        print_name(out, term.scope.name());
        out += ',';
      } else {
        out += term.scope.is_node() ? "max_per_node(" : "max_per_rack(";
      }
      return print_bracket(out, std::to_string(term.max), term);
    case kCompare:
      print_name(out, term.name);
      out += words::kRelations.at(static_cast<std::size_t>(term.relation));
      return print_values(out, term);
    case kSpread:
    case kSame:
      out += term.kind == kSpread ? "spread(" : "same(";
      print_name(out, term.scope.name());
      out += ')';
      return;
    case kPrefer:
      return print_bracket(out, "prefer(", term);
  }
}

}  // namespace

std::string to_string(const Constraint& constraint) {
  std::string text;
  print(text, *constraint);
  return text;
}

std::string to_string(const TagTarget& target) {
  std::string text;
  print_target(text, target);
  return text;
}

std::string excerpt(const Constraint& constraint) { return words::clipped(to_string(constraint), 80); }

std::size_t own_text_size(const ConstraintTerm& term) {
  Measure measure;
  print(measure, term);
  return measure.size;
}

}  // namespace raddle
