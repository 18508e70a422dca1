#pragma once

// Scanning UTF-8 text. Spaces are Unicode's, as in Python's `str.strip`; digits and letters are ASCII's.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace raddle::inputs {

using Text = std::string_view;
inline constexpr auto kNowhere = Text::npos;

/// Sixteen bytes that are compared at once, by instructions that every x86-64 and ARM64 has. They are signed,
/// so that those of characters beyond ASCII count as less than a space.
using Lanes = signed char __attribute__((vector_size(16)));
static_assert(std::endian::native == std::endian::little);

inline Lanes lanes_at(const char* bytes) {
  Lanes lanes;
  std::memcpy(&lanes, bytes, sizeof lanes);
  return lanes;
}

/// All bits of the last `count` lanes, which is at most 16.
inline Lanes last_lanes(std::size_t count) {
  constexpr Lanes kFromEnd{15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
  return kFromEnd < static_cast<signed char>(count);
}

/// The position of the first byte, from `from` on, that passes `test`, or else the text's size. `test` takes
/// both `Lanes` and one signed byte.
template <typename Test>
[[gnu::always_inline]] inline std::size_t find_byte(Text text, std::size_t from, Test test) {
  const auto first_in = [&](std::size_t at, Lanes wanted) {
    const auto [low, high] =
        std::bit_cast<std::array<std::uint64_t, 2>>(test(lanes_at(text.data() + at)) & wanted);
    if ((low | high) == 0) return kNowhere;
    return at + (low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(high)) / 8;
  };
  for (; from + sizeof(Lanes) <= text.size(); from += sizeof(Lanes)) {
    if (const auto found = first_in(from, ~Lanes{}); found != kNowhere) return found;
  }
  if (text.size() >= sizeof(Lanes))
    return std::min(first_in(text.size() - sizeof(Lanes), last_lanes(text.size() - from)), text.size());
  while (from < text.size() && !test(static_cast<signed char>(text[from]))) ++from;
  return from;
}

/// As `==`, but without a call for texts of 16 to 32 bytes, as most hosts' names are.
inline bool same_bytes(Text one, Text other) {
  if (one.size() != other.size()) return false;
  if (one.size() < sizeof(Lanes) || one.size() > 2 * sizeof(Lanes)) return one == other;
  const auto differences = [&](std::size_t at) {
    return lanes_at(one.data() + at) ^ lanes_at(other.data() + at);
  };
  const auto [low, high] =
      std::bit_cast<std::array<std::uint64_t, 2>>(differences(0) | differences(one.size() - sizeof(Lanes)));
  return (low | high) == 0;
}

inline bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
inline bool is_letter(char byte) { return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z'); }
inline bool is_ascii(char byte) { return static_cast<signed char>(byte) >= 0; }
inline bool has(Text text, Text part) { return text.find(part) != kNowhere; }

/// The bytes in the space with which the text begins or ends, or 0.
std::size_t wide_space_at_front(Text text);
std::size_t wide_space_at_back(Text text);
inline std::size_t ascii_space(char byte) {
  return byte <= ' ' && (byte >= '\x1c' || (byte >= '\t' && byte <= '\r')) ? 1 : 0;
}
inline std::size_t space_at_front(Text text) {
  if (text.empty()) return 0;
  return is_ascii(text.front()) ? ascii_space(text.front()) : wide_space_at_front(text);
}
inline std::size_t space_at_back(Text text) {
  if (text.empty()) return 0;
  return is_ascii(text.back()) ? ascii_space(text.back()) : wide_space_at_back(text);
}

// Each `skip` or `take` removes something from the front of `text`, if it is there.

[[gnu::always_inline]] inline bool skip(Text& text, Text prefix) {
  if (text.size() < prefix.size() || std::memcmp(text.data(), prefix.data(), prefix.size()) != 0)
    return false;
  text.remove_prefix(prefix.size());
  return true;
}

[[gnu::always_inline]] inline bool skip_spaces(Text& text) {
  const auto before = text.size();
  while (const auto bytes = space_at_front(text)) text.remove_prefix(bytes);
  return text.size() < before;
}

inline Text take(Text& text, std::size_t bytes) {
  const Text taken = text.substr(0, bytes);
  text.remove_prefix(taken.size());
  return taken;
}

template <typename Test>
[[gnu::always_inline]] inline Text take_while(Text& text, Test test) {
  std::size_t bytes = 0;
  while (bytes < text.size() && test(text[bytes])) ++bytes;
  return take(text, bytes);
}

inline Text take_digits(Text& text) {
  std::size_t known = 0;
  for (std::uint64_t word = 0; known + sizeof word <= text.size(); known += sizeof word) {
    // A digit is the only byte whose upper half is 3, and still is once 6 has been added.
    constexpr std::uint64_t kEachByte = 0x0101010101010101U;
    std::memcpy(&word, text.data() + known, sizeof word);
    const auto others =
        ((word ^ 0x30 * kEachByte) | ((word + 6 * kEachByte) ^ 0x30 * kEachByte)) & 0xf0 * kEachByte;
    if (others != 0) return take(text, known + std::countr_zero(others) / 8);
  }
  while (known < text.size() && is_digit(text[known])) ++known;
  return take(text, known);
}

/// Everything before the next space.
inline Text take_word(Text& text) {
  const auto may_be_space = [](auto byte) { return byte <= ' '; };
  auto end = find_byte(text, 0, may_be_space);
  while (end < text.size() && space_at_front(text.substr(end)) == 0)
    end = find_byte(text, end + 1, may_be_space);
  return take(text, end);
}

[[gnu::always_inline]] inline Text stripped(Text text) {
  skip_spaces(text);
  while (const auto bytes = space_at_back(text)) text.remove_suffix(bytes);
  return text;
}

/// The most digits that always fit in 64 bits.
inline constexpr std::size_t kMostDigits = 19;

inline std::uint64_t value_of(Text digits) {
  std::uint64_t value = 0;
  for (; digits.size() >= 8; digits.remove_prefix(8)) {
    // Eight digits are joined in pairs, then in fours, and then all.
    std::uint64_t word = 0;
    std::memcpy(&word, digits.data(), sizeof word);
    word &= 0x0f0f0f0f0f0f0f0fU;
    word = (word * 10 + (word >> 8U)) & 0x00ff00ff00ff00ffU;
    word = (word * 100 + (word >> 16U)) & 0x0000ffff0000ffffU;
    value = value * 100'000'000 + ((word * 10'000 + (word >> 32U)) & 0xffffffffU);
  }
  for (const char digit : digits) value = value * 10 + (digit - '0');
  return value;
}

/// Whether the two are equal but for the case of ASCII letters.
inline bool same_letters(Text one, Text other) {
  if (one.size() != other.size()) return false;
  for (std::size_t at = 0; at < one.size(); ++at) {
    if (one[at] != other[at] && !(is_letter(one[at]) && (one[at] ^ other[at]) == 'a' - 'A')) return false;
  }
  return true;
}

/// Such as "1,048,576".
std::string with_commas(std::int64_t count);

std::size_t character_count(Text text);
Text first_characters(Text text, std::size_t count);

/// How often `marker`, which is not empty, is in `text`.
std::int64_t occurrences(Text text, Text marker);

/// How many more of `opening` there are than of `closing`.
std::int64_t unclosed(Text text, char opening, char closing);

}  // namespace raddle::inputs
