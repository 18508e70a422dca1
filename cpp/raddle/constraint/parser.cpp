#include "raddle/constraint/parser.hpp"

#include <utility>

#include "raddle/cluster/node.hpp"
#include "raddle/constraint/printer.hpp"
#include "raddle/constraint/scanner.hpp"
#include "raddle/constraint/version.hpp"

namespace raddle {
namespace {

using enum ConstraintKind;
using words::is;

constexpr std::string_view kSomeConstraint =
    "a constraint, such as os=rhel9, notin,node,zk, max_per_node(2) or and(...:...)";

Constraint expression(Scanner& in, std::int32_t depth);

constexpr std::string_view kSomeScope = "a scope: node, rack or an attribute's name";

/// In a list, `in,zone` may well be two items. So other scopes count only if `in_any_scope`.
bool sees_tag_test(Scanner in, bool in_any_scope = false) {
  if (!words::starts_tag_test(in.word()) || !in.take(',')) return false;
  const auto scope = in.word();
  return in_any_scope || is(scope, "node") || is(scope, "rack");
}

bool sees_comparison(const Scanner& in) { return in.sees('<') || in.sees('>'); }

bool sees_relation(const Scanner& in) { return in.sees('=') || in.sees('!') || sees_comparison(in); }

/// Steps over the comma before another item of a list. Hadoop would swallow a test there as more items.
bool takes_comma(Scanner& in, bool in_any_scope = false) {
  if (!in.take(',')) return false;
  if (sees_tag_test(in, in_any_scope)) {
    in.fail("a new test starts here, inside a list; join tests as and(FIRST:SECOND) or or(FIRST:SECOND)");
  }
  return true;
}

void read_values(Scanner& in, ConstraintTerm& term, std::string_view wanted) {
  do {
    term.values.push_back(in.name(wanted));
  } while (takes_comma(in));
}

TagTarget target(Scanner& in) {
  const Scanner start = in;
  TagTarget read{.tag = in.name("a tag", '/')};
  if (!in.take('/')) return read;
  const auto* space = std::ranges::find_if(words::kNamespaces, [&](auto name) { return is(read.tag, name); });
  if (space == words::kNamespaces.end()) {
    start.fail_expecting("a namespace: self, not-self, all, app-id/ID or app-tag/TAG");
  }
  read.space = static_cast<TagNamespace>(space - words::kNamespaces.begin());
  if (read.space == TagNamespace::kAppId || read.space == TagNamespace::kAppTag) {
    read.application = in.name("an application", '/');
    in.expect('/', "'/' and a tag after the application");
  }
  read.tag = in.name("a tag", '/');
  return read;
}

/// Whether exactly two plain items remain of the list: a cardinality's numbers.
bool sees_last_two_items(Scanner in) {
  in.word();
  if (!in.take(',')) return false;
  in.word();
  return !in.sees(',') && !in.sees_quote();
}

void read_tag_test(Scanner& in, std::string_view keyword, ConstraintTerm& term) {
  term.kind = kTags;
  in.expect(',', "',' and a scope, such as node or rack");
  term.scope = Scope(in.name(kSomeScope));
  in.expect(',', "',' and a tag after the scope");
  if (is(keyword, "cardinality")) {
    do {
      term.targets.push_back(target(in));
      if (!takes_comma(in, term.scope.is_attribute()))
        in.fail_expecting("tags, then a minimum and a maximum");
    } while (!sees_last_two_items(in));
    term.min = in.count("a minimum");
    in.take(',');
    term.max = in.count("a maximum");
    return;
  }
  if (is(keyword, "in")) {
    term.min = 1;
    term.max = kUnlimited;
  }
  do {
    term.targets.push_back(target(in));
  } while (takes_comma(in, term.scope.is_attribute()));
}

/// Refuses `os=linux,disk=ssd` at its comma, suggesting what was meant. `first` is the test before the comma.
[[noreturn]] void refuse_joined_tests(const Scanner& comma, ConstraintTerm& first) {
  std::string meant = "AND(" + excerpt(Constraint(std::move(first)));
  Scanner in = comma;
  while (in.take(',')) {
    const auto item = in.word();
    std::string relation;
    for (const char symbol : {'!', '<', '>', '='}) {
      if (in.take(symbol)) relation += symbol;
    }
    meant.append(relation.empty() ? "," : ":").append(item).append(relation).append(in.word());
  }
  comma.fail("a comma separates the values of one attribute; to join tests, write " +
             words::clipped(meant, 200) + ")");
}

void read_comparison(Scanner& in, ConstraintTerm& term) {
  term.kind = kCompare;
  if (in.take('<')) {
    term.relation = in.take('=') ? Relation::kAtMost : Relation::kBelow;
  } else {
    in.take('>');
    term.relation = in.take('=') ? Relation::kAtLeast : Relation::kAbove;
  }
  const Scanner at_bound = in;
  constexpr std::string_view kBound = "a whole number or a dotted version, such as 535 or 12.4";
  term.values.push_back(in.name(kBound));
  if (!is_version(term.values.front())) at_bound.fail_expecting(kBound);
}

void read_attribute_test(Scanner& in, std::string name, ConstraintTerm& term) {
  term.kind = kAttribute;
  term.name = std::move(name);
  if (term.name.empty()) in.fail("an attribute's name must not be empty");
  if (sees_comparison(in)) return read_comparison(in, term);
  term.negated = in.take('!');
  in.expect('=', "'=', '!=' or a comparison after an attribute's name");
  if (!term.negated) in.take('=');
  term.values.push_back(in.name("a value"));
  for (Scanner comma = in; takes_comma(in); comma = in) {
    auto value = in.name("a value");
    if (sees_relation(in)) refuse_joined_tests(comma, term);
    term.values.push_back(std::move(value));
  }
}

/// Reads what stands in the brackets of `keyword(...)`, which began at `start`.
void read_call(Scanner& in, std::string_view keyword, const Scanner& start, std::int32_t depth,
               ConstraintTerm& term) {
  const auto read_child = [&] {
    if (depth == kMaxConstraintDepth) start.fail("the constraint is nested deeper than the limit of 64");
    term.children.push_back(expression(in, depth + 1));
  };
  if (is(keyword, "and") || is(keyword, "or")) {
    term.kind = is(keyword, "and") ? kAnd : kOr;
    term.children.reserve(2);
    do {
      read_child();
    } while (in.take(':'));
    return in.expect(')', "':' before another test, or ')'");
  }
  if (is(keyword, "not") || is(keyword, "prefer")) {
    term.kind = is(keyword, "not") ? kNot : kPrefer;
    read_child();
  } else if (is(keyword, "after")) {
    term.kind = kAfter;
    term.delay = in.duration();
    in.expect(':', "':' and the constraint to fall back on");
    read_child();
  } else if (is(keyword, "hosts") || is(keyword, "racks")) {
    term.kind = is(keyword, "hosts") ? kHosts : kRacks;
    read_values(in, term, "a name");
  } else if (is(keyword, "label")) {
    term.kind = kAttribute;
    term.name = kPartitionKey;
    read_values(in, term, "a label");
  } else if (is(keyword, "max_per_node") || is(keyword, "max_per_rack")) {
    term.kind = kCap;
    term.scope = Scope(keyword.substr(std::string_view("max_per_").size()));
    term.max = in.count("the most workers");
  } else if (is(keyword, "max_per")) {
    term.kind = kCap;
    term.scope = Scope(in.name(kSomeScope));
    in.expect(',', "',' and the most workers after the scope");
    term.max = in.count("the most workers");
  } else if (is(keyword, "spread") || is(keyword, "same")) {
    term.kind = is(keyword, "spread") ? kSpread : kSame;
    term.scope = Scope(in.name(kSomeScope));
  } else {
    start.fail_expecting(
        "and, or, not, after, hosts, racks, label, max_per, max_per_node, max_per_rack, spread, same or "
        "prefer before '('");
  }
  in.expect(')', "')'");
}

Constraint expression(Scanner& in, std::int32_t depth) {
  const Scanner start = in;
  ConstraintTerm term;
  const auto word = in.word();
  if (word.empty()) {
    read_attribute_test(in, in.name(kSomeConstraint), term);
  } else if (in.take('(')) {
    read_call(in, word, start, depth, term);
  } else if (sees_relation(in)) {
    read_attribute_test(in, std::string(word), term);
  } else if (words::starts_tag_test(word)) {
    read_tag_test(in, word, term);
  } else if (is(word, "nowhere")) {
    term.kind = kOr;
  } else if (!is(word, "anywhere")) {
    start.fail_expecting(kSomeConstraint);
  }
  try {
    return Constraint(std::move(term));
  } catch (const ConstraintError& error) {
    start.fail(error.what());
  }
}

Constraint whole_expression(Scanner in) {
  auto constraint = expression(in, 0);
  if (!in.at_end()) {
    in.fail_expecting(
        "the end (join tests as and(FIRST:SECOND), and put a name with odd characters in quotes)");
  }
  return constraint;
}

bool is_number(std::string_view word) {
  return !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Whether a test comes next, and not merely another value of a list.
bool sees_test(Scanner in) {
  return sees_tag_test(in) || (!in.word().empty() && (in.sees('(') || sees_relation(in)));
}

bool sees_separator(const Scanner& in) { return in.sees(':') || in.sees(';'); }

/// Whether a spec is one test with no `tag(count)`. As in Hadoop, `java=8` alone is such a test.
bool is_bare_test(Scanner in) {
  const auto first = in.name("a tag and its count, such as zk(3)");
  if (in.take('(')) {
    const auto known = {"and", "or", "not", "after", "hosts", "racks", "label"};
    const bool is_keyword =
        std::ranges::any_of(known, [&](const char* keyword) { return is(first, keyword); });
    return is_keyword && !(is_number(in.word()) && in.sees(')'));
  }
  if (!in.take('=')) return sees_relation(in);
  if (!is_number(in.word())) return true;
  return in.take(',') ? !sees_test(in) : !sees_separator(in);
}

SpecEntry bare_test(const Scanner& in) {
  const auto constraint = whole_expression(in);
  for_each_term(constraint, [&](const ConstraintTerm& term) {
    if (term.kind == kTags || term.kind == kCap || is_group_term(term.kind))
      in.fail_expecting("a tag and its count, such as zk(3)");
  });
  return {.constraint = constraint};
}

}  // namespace

Constraint parse_constraint(std::string_view text) { return whole_expression(Scanner(text)); }

std::vector<SpecEntry> parse_spec(std::string_view text) {
  Scanner in(text);
  if (is_bare_test(in)) return {bare_test(in)};

  std::vector<SpecEntry> entries;
  // `zk=3` could as well be an attribute test, unless an entry such as `zk=3,in,...` shows the older syntax.
  std::optional<Scanner> ambiguous;
  bool is_older_syntax = false;
  do {
    const Scanner start = in;
    SpecEntry entry{.tag = in.name("a tag")};
    if (entry.tag.empty()) start.fail("a tag must not be empty");
    const bool has_equals = in.take('=');
    if (!has_equals && !in.take('(')) start.fail_expecting("a tag and its count, such as zk(3)");
    entry.count = in.count("a count");
    if (!has_equals) in.expect(')', "')' after the count");
    if (in.take(',')) entry.constraint = expression(in, 0);
    if (has_equals && !ambiguous) ambiguous = start;
    is_older_syntax = is_older_syntax || (has_equals && entry.constraint);
    entries.push_back(std::move(entry));
  } while (in.take(':') || in.take(';'));
  if (!in.at_end()) in.fail_expecting("':' before another entry, or the end");
  if (ambiguous && !is_older_syntax) {
    ambiguous->fail("this could be a count or an attribute test; write a count as TAG(COUNT)");
  }
  return entries;
}

}  // namespace raddle
