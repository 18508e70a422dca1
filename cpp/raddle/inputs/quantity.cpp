#include "raddle/inputs/quantity.hpp"

#include <algorithm>
#include <optional>

#include "raddle/base/error.hpp"
#include "raddle/base/names.hpp"

namespace raddle::inputs {
namespace {

bool is_mark(char byte) { return byte == '.' || byte == ','; }

bool skip_mark(Text& text) { return skip(text, ".") || skip(text, ","); }

/// Such as 1.34E+08.
struct Scientific {
  std::string digits;
  std::int64_t exponent = 0;
};

std::optional<Scientific> scientific_in(Text cell) {
  constexpr std::size_t kMostDecimals = 20;
  Scientific number{std::string(take_digits(cell))};
  if (number.digits.size() != 1) return std::nullopt;
  if (skip_mark(cell)) {
    const Text decimals = take_digits(cell);
    if (decimals.empty() || decimals.size() > kMostDecimals) return std::nullopt;
    number.digits += decimals;
  }
  if (!skip(cell, "e") && !skip(cell, "E")) return std::nullopt;
  const bool is_negative = !skip(cell, "+") && skip(cell, "-");
  const Text exponent = take_digits(cell);
  if (exponent.empty() || exponent.size() > 2 || !cell.empty()) return std::nullopt;
  number.exponent = static_cast<std::int64_t>(value_of(exponent)) * (is_negative ? -1 : 1);
  return number;
}

/// The digits and marks of a number, without the spaces and apostrophes that come before three digits. None
/// if it holds anything else.
std::optional<std::string> digits_and_marks(Text number) {
  constexpr std::size_t kLongest = 41;
  if (number.empty() || character_count(number) > kLongest) return std::nullopt;
  std::string kept;
  while (true) {
    kept += take_while(number, [](char byte) { return is_digit(byte) || is_mark(byte); });
    if (number.empty()) return kept;
    const bool has_gap =
        skip(number, "'") || skip(number, "\u2019") || !take(number, space_at_front(number)).empty();
    if (Text rest = number; !has_gap || kept.empty() || take_digits(rest).size() != 3) return std::nullopt;
  }
}

/// A number whose digits are in groups of three, such as 1,234,567.8.
struct Grouping {
  char mark = ',';
  bool is_in_doubt = false;  ///< The one mark may as well be the decimal mark.
};

std::optional<Grouping> grouping_of(Text number) {
  const Text first = take_digits(number);
  if (first.empty() || first.size() > 3 || first.front() == '0' || number.empty()) return std::nullopt;
  const char mark = number.front();
  std::size_t groups = 0;
  for (; skip(number, {&mark, 1}); ++groups) {
    if (take_digits(number).size() != 3) return std::nullopt;
  }
  const bool has_decimals = skip_mark(number);
  take_digits(number);
  if (!number.empty()) return std::nullopt;
  return Grouping{mark, groups == 1 && !has_decimals};
}

/// Of digits with at most one mark, which is the decimal one.
std::optional<Quantity> decimal_in(Text number, Text unit) {
  Quantity quantity{.digits = std::string(take_digits(number)), .unit = lowered(unit)};
  skip_mark(number);
  const Text decimals = take_digits(number);
  quantity.digits += decimals;
  quantity.decimals = decimals.size();
  if (quantity.digits.empty() || !number.empty()) return std::nullopt;
  return quantity;
}

}  // namespace

bool Quantity::is_whole() const {
  return digits.find_first_not_of('0', digits.size() - std::min(decimals, digits.size())) == kNowhere;
}

std::string Quantity::times(std::int64_t scale) const {
  constexpr std::size_t kDigitsOfScale = 17;  // With one for rounding up.
  std::string product = std::string(kDigitsOfScale + decimals, '0') + digits;
  const auto multiply_and_add = [&](std::int64_t factor, std::int64_t carry) {
    for (auto at = product.size(); at-- > 0; carry /= 10) {
      carry += (product[at] - '0') * factor;
      product[at] = static_cast<char>('0' + carry % 10);
    }
  };
  multiply_and_add(scale, 0);
  if (decimals > 0) {
    const auto point = product.size() - decimals;
    const bool is_half = product[point] == '5' && product.find_first_not_of('0', point + 1) == kNowhere;
    const bool rounds_up = is_half ? (product[point - 1] - '0') % 2 == 1 : product[point] >= '5';
    product.resize(point);
    if (rounds_up) multiply_and_add(1, 1);
  }
  return product.erase(0, std::min(product.find_first_not_of('0'), product.size() - 1));
}

Quantity quantity_in(Text cell, Text heading, char separator, Vocabulary& vocabulary) {
  const auto doubt = [&](const std::string& reason) {
    return InputError(std::string(heading) + " is " + vocabulary.quoted(cell, kNowhere) + ", " + reason);
  };
  if (auto number = scientific_in(cell)) {
    const auto decimals = std::ssize(number->digits) - 1;
    if (number->exponent > std::max<std::int64_t>(decimals, 2))
      throw doubt("which may be rounded; save it with all its digits");
    const auto zeros = std::max<std::int64_t>(number->exponent - decimals, 0);
    return {number->digits.append(zeros, '0'), static_cast<std::size_t>(decimals + zeros - number->exponent)};
  }

  Text number = cell;
  while (!number.empty() && is_letter(number.back())) number.remove_suffix(1);
  const Text unit = cell.substr(number.size());
  while (const auto bytes = space_at_back(number)) number.remove_suffix(bytes);
  skip(number, "+");
  if (auto digits = digits_and_marks(number)) {
    if (const auto grouping = grouping_of(*digits)) {
      // Only where commas separate cells is it known that the decimal mark is a point.
      if (grouping->is_in_doubt && separator != ',') {
        throw doubt(
            std::string("where '") + grouping->mark +
            "' may mark thousands or decimals; write it without thousands marks, or with fewer decimals");
      }
      if (!grouping->is_in_doubt || grouping->mark == ',') std::erase(*digits, grouping->mark);
    }
    if (const auto quantity = decimal_in(*digits, unit)) return *quantity;
  }

  if (vocabulary.is_unit(cell)) {
    throw InputError("this is a row of units; delete it, and put " + vocabulary.quoted(cell, 20) +
                     " in the heading " + vocabulary.quoted(heading, kNowhere));
  }
  throw InputError(std::string(heading) + " must be a number, 0 or more; got " + vocabulary.quoted(cell, 80));
}

}  // namespace raddle::inputs
