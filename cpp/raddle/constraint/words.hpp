#pragma once

// What the parser and the printer must agree on.

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "raddle/constraint/constraint.hpp"

namespace raddle::words {

/// Whether a byte may stand in a name outside quotes.
inline bool is_bare(char byte) {
  static constexpr auto kBare = [] {
    std::array<bool, 256> bare{};
    for (std::size_t c = 0; c < bare.size(); ++c) {
      bare[c] = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c >= 0x80;
    }
    for (const char c : std::string_view("_-./+@")) bare[c] = true;
    // The UTF-8 ranges that hold what word processors put in: odd spaces, curly quotes and dashes.
    for (const std::size_t lead : {0xC2U, 0xE2U, 0xE3U, 0xEFU}) bare[lead] = false;
    return bare;
  }();
  return kBare[static_cast<unsigned char>(byte)];
}

/// Whether a byte of UTF-8 is not the first of its character.
inline bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// Whether `word` is the lower-case `keyword`, in any ASCII letter case.
inline bool is(std::string_view word, std::string_view keyword) {
  return std::ranges::equal(word, keyword, {},
                            [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; });
}

inline bool starts_tag_test(std::string_view word) {
  return is(word, "in") || is(word, "notin") || is(word, "cardinality");
}

/// At most about `most` bytes of `text`, cut between characters.
inline std::string clipped(std::string_view text, std::size_t most) {
  if (text.size() <= most) return std::string(text);
  while (most > 0 && continues_character(text[most])) --most;
  return std::string(text.substr(0, most)) + "...";
}

/// One character for each, and none that would break the line or drive a terminal.
inline std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return text;
}

/// By Relation.
inline constexpr std::array<std::string_view, 4> kRelations{"<", "<=", ">=", ">"};

/// By TagNamespace.
inline constexpr std::array<std::string_view, 5> kNamespaces{"all", "app-id", "app-tag", "not-self", "self"};

/// Falling in length. Of two names for one length, the first is printed.
inline constexpr std::array<std::pair<std::string_view, Duration>, 7> kTimeUnits{{
    {"d", std::chrono::days(1)},
    {"h", std::chrono::hours(1)},
    {"m", std::chrono::minutes(1)},
    {"min", std::chrono::minutes(1)},
    {"s", std::chrono::seconds(1)},
    {"ms", std::chrono::milliseconds(1)},
    {"us", std::chrono::microseconds(1)},
}};

}  // namespace raddle::words
