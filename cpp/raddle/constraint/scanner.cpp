#include "raddle/constraint/scanner.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace raddle {
namespace {

constexpr std::size_t kShownEachSide = 40;

std::size_t characters_in(std::string_view text) {
  return text.size() - std::ranges::count_if(text, words::continues_character);
}

}  // namespace

Scanner::Scanner(std::string_view text) : text_(text) {
  if (text.size() > kMaxConstraintBytes) {
    throw ConstraintError("the constraint has " + std::to_string(text.size()) +
                          " bytes, more than the limit of 1 MiB");
  }
  move_to(0);
}

std::string Scanner::quoted() {
  const char quote = text_[at_];
  std::string name;
  for (auto next = at_ + 1; next < text_.size(); ++next) {
    if (text_[next] == quote) {
      move_to(next + 1);
      return name;
    }
    if (text_[next] == '\\' && next + 1 < text_.size()) {
      if (std::string_view("\"'\\").find(text_[++next]) == std::string_view::npos) {
        at_ = next - 1;
        fail("a backslash must be followed by a quote or another backslash");
      }
    }
    name += text_[next];
  }
  fail("this quote is never closed");
}

std::int32_t Scanner::count(std::string_view wanted) {
  const Scanner start = *this;
  const auto number = word();
  std::int32_t value = 0;
  const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), value);
  if (error != std::errc() || end != number.data() + number.size() || number.starts_with('-')) {
    start.fail_expecting(std::string(wanted) + ", a whole number from 0 to 2147483647");
  }
  return value;
}

std::string_view Scanner::digits() {
  const auto start = at_;
  at_ = std::min(text_.find_first_not_of("0123456789", at_), text_.size());
  return text_.substr(start, at_ - start);
}

Duration Scanner::duration() {
  const Scanner start = *this;
  const auto whole = digits();
  double fraction = 0;
  if (sees('.')) {
    ++at_;
    double weight = 1;
    for (const char digit : digits()) fraction += (digit - '0') * (weight /= 10);
  }
  move_to(at_);
  const auto name = word();
  const auto* unit =
      std::ranges::find_if(words::kTimeUnits, [&](const auto& u) { return words::is(name, u.first); });
  if (whole.empty() || unit == words::kTimeUnits.end()) {
    start.fail_expecting("a time with its unit, such as 5s, 200ms or 2m");
  }
  std::int64_t units = 0;
  const auto error = std::from_chars(whole.data(), whole.data() + whole.size(), units).ec;
  if (error != std::errc() || units > Duration::max() / 2 / unit->second) start.fail("this wait is too long");
  return units * unit->second + Duration(std::llround(fraction * static_cast<double>(unit->second.count())));
}

std::string Scanner::what_comes_next() const {
  if (at_end()) return "the end of the text";
  auto next = Scanner(*this).word();
  if (next.empty()) {
    auto end = at_ + 1;
    while (end < text_.size() && words::continues_character(text_[end])) ++end;
    next = text_.substr(at_, end - at_);
  }
  return "'" + words::printable(words::clipped(next, kShownEachSide)) + "'";
}

void Scanner::fail_expecting(std::string_view wanted) const {
  fail("expected " + std::string(wanted) + ", but found " + what_comes_next());
}

void Scanner::fail(const std::string& complaint) const {
  auto from = at_ - std::min(at_, kShownEachSide);
  while (from < at_ && words::continues_character(text_[from])) ++from;
  const auto before = (from > 0 ? "..." : "") + std::string(text_.substr(from, at_ - from));
  const auto position = characters_in(text_.substr(0, at_));
  throw ConstraintError(complaint + " (at character " + std::to_string(position + 1) + ")\n  " +
                            words::printable(before + words::clipped(text_.substr(at_), kShownEachSide)) +
                            "\n  " + std::string(characters_in(before), ' ') + "^",
                        static_cast<std::int32_t>(position));
}

}  // namespace raddle
