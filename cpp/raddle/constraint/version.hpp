#pragma once

// Whole numbers and dotted versions, such as 535 and 535.104.05.

#include <algorithm>
#include <compare>
#include <string_view>

#include "raddle/constraint/constraint.hpp"

namespace raddle {

inline bool is_version(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789.") == std::string_view::npos &&
         !text.starts_with('.') && !text.ends_with('.') && text.find("..") == std::string_view::npos;
}

/// Part by part, as numbers of any length. A part that is missing is 0.
inline std::weak_ordering compare_versions(std::string_view left, std::string_view right) {
  const auto take_part = [](std::string_view& text) {
    auto part = text.substr(0, text.find('.'));
    text.remove_prefix(std::min(text.size(), part.size() + 1));
    part.remove_prefix(std::min(part.size(), part.find_first_not_of('0')));
    return part;
  };
  while (!left.empty() || !right.empty()) {
    const auto of_left = take_part(left);
    const auto of_right = take_part(right);
    if (of_left.size() != of_right.size()) return of_left.size() <=> of_right.size();
    if (of_left != of_right) return of_left <=> of_right;
  }
  return std::weak_ordering::equivalent;
}

/// Whether one comparison draws its line lower than another does.
inline bool cuts_lower(const Constraint& left, const Constraint& right) {
  const auto order = compare_versions(left->values.front(), right->values.front());
  return std::is_eq(order) ? !cuts_above(left->relation) && cuts_above(right->relation) : std::is_lt(order);
}

}  // namespace raddle
