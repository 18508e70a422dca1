#include "raddle/inputs/text.hpp"

#include <algorithm>

namespace raddle::inputs {
namespace {

constexpr std::array<Text, 19> kWideSpaces{
    "\xc2\x85", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",
    "\u2007",   "\u2008", "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"};

bool begins_character(char byte) { return static_cast<signed char>(byte) >= -0x40; }

}  // namespace

std::size_t wide_space_at_front(Text text) {
  if (!has("\xc2\xe1\xe2\xe3", text.substr(0, 1))) return 0;
  const auto* found = std::ranges::find_if(kWideSpaces, [&](Text space) { return text.starts_with(space); });
  return found == kWideSpaces.end() ? 0 : found->size();
}

std::size_t wide_space_at_back(Text text) {
  for (const std::size_t bytes : {2U, 3U}) {
    if (text.size() >= bytes && wide_space_at_front(text.substr(text.size() - bytes)) == bytes) return bytes;
  }
  return 0;
}

std::string with_commas(std::int64_t count) {
  auto digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::size_t character_count(Text text) { return std::ranges::count_if(text, begins_character); }

Text first_characters(Text text, std::size_t count) {
  return take_while(text, [&](char byte) { return !begins_character(byte) || count-- > 0; });
}

std::int64_t occurrences(Text text, Text marker) {
  // The search is for the last byte, because a first one such as a space is everywhere.
  const auto before = marker.size() - 1;
  std::int64_t count = 0;
  for (auto at = text.find(marker.back(), before); at != kNowhere; at = text.find(marker.back(), at + 1))
    count += before == 0 || text.substr(at - before).starts_with(marker) ? 1 : 0;
  return count;
}

std::int64_t unclosed(Text text, char opening, char closing) {
  const auto balance = [&](Lanes bytes) {  // A comparison that holds is -1.
    return (bytes == static_cast<signed char>(closing)) - (bytes == static_cast<signed char>(opening));
  };
  constexpr std::size_t kMostSummed = 126 * sizeof(Lanes);  // More could overflow a lane.
  std::int64_t count = 0;
  if (text.size() < sizeof(Lanes))
    return std::ranges::count(text, opening) - std::ranges::count(text, closing);
  Lanes sums =
      balance(lanes_at(text.data() + text.size() - sizeof(Lanes))) & last_lanes(text.size() % sizeof(Lanes));
  for (text.remove_suffix(text.size() % sizeof(Lanes)); !text.empty(); sums = Lanes{}) {
    const Text part = take(text, kMostSummed);
    for (std::size_t at = 0; at < part.size(); at += sizeof(Lanes))
      sums += balance(lanes_at(part.data() + at));
    for (const auto sum : std::bit_cast<std::array<signed char, sizeof(Lanes)>>(sums)) count += sum;
  }
  return count;
}

}  // namespace raddle::inputs
