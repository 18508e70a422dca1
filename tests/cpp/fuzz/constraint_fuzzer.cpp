// Any text is refused with a ConstraintError, or else prints, parses back, simplifies and unrolls.
// docs/development.md has the command.

#include <cstdlib>
#include <iostream>
#include <string_view>
#include <vector>

#include "raddle/constraint/group_terms.hpp"
#include "raddle/constraint/parser.hpp"
#include "raddle/constraint/printer.hpp"
#include "raddle/constraint/simplify.hpp"
#include "raddle/constraint/stages.hpp"

namespace raddle {
namespace {

void require(bool holds, const char* property, const Constraint& constraint) {
  if (holds) return;
  std::cerr << "not true of " << to_string(constraint) << ": " << property << '\n';
  std::abort();
}

void check(const Constraint& constraint) {
  const auto text = to_string(constraint);
  require(parse_constraint(text) == constraint, "it parses back equal", constraint);
  std::size_t measured = 0;
  for_each_term(constraint, [&](const ConstraintTerm& term) { measured += own_text_size(term); });
  require(measured == text.size(), "its length is known without printing it", constraint);

  const auto simpler = simplify(constraint);
  require(parse_constraint(to_string(simpler)) == simpler, "simplified, it parses back equal", constraint);
  require(simpler.depth() <= constraint.depth(), "simplified, it is no deeper", constraint);
  for (const auto& stage : stages_of(constraint)) {
    require(!stage.constraint.has_fallback(), "no stage holds a fallback", constraint);
  }
  const auto loosest = stage_after(constraint, Duration::max());
  for (const auto& alternative : alternatives_of(loosest)) {
    for (const auto& preference : terms_in(alternative.constraint, ConstraintKind::kPrefer)) {
      const auto insisting = insisting_on(alternative.constraint, preference);
      require(insisting != alternative.constraint, "each preference can be insisted on", constraint);
    }
  }
}

/// What `text` holds, read as an expression and as a spec.
std::vector<Constraint> constraints_in(std::string_view text) {
  std::vector<Constraint> found;
  const auto unless_refused = [&](const auto& read) {
    try {
      read();
    } catch (const ConstraintError& error) {
      if (error.position() < 0 || error.position() > std::ssize(text)) std::abort();
    }
  };
  unless_refused([&] { found.push_back(parse_constraint(text)); });
  unless_refused([&] {
    for (const auto& entry : parse_spec(text)) found.push_back(entry.constraint.value_or(Constraint()));
  });
  return found;
}

}  // namespace
}  // namespace raddle

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  for (const auto& constraint : raddle::constraints_in({data, size})) raddle::check(constraint);
  return 0;
}
