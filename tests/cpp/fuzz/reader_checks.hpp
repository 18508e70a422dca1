#pragma once

// What the fuzzers of the readers share.

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>

#include "raddle/base/names.hpp"
#include "raddle/inputs/lines.hpp"
#include "raddle/inputs/listing.hpp"

namespace raddle::inputs {

inline constexpr std::int64_t kFuzzedGap = 50;

inline void require(bool holds, const char* property) {
  if (holds) return;
  std::cerr << "not true: " << property << '\n';
  std::abort();
}

/// It takes the place of Python's, and refuses some words as that does.
class PlainVocabulary : public Vocabulary {
 public:
  std::string quoted(Text text, std::size_t most) override {
    return std::string(first_characters(text, most));
  }
  std::string lowered(Text text) override { return raddle::lowered(text); }
  bool is_number(Text text) override { return std::ranges::all_of(text, is_digit); }
  bool is_unit(Text cell) override { return cell == "gb"; }
  std::int64_t bytes_in(Text unit, Text /*heading*/) override {
    const auto power = Text("bkmgtp").find(unit.front());
    if (power == kNowhere) throw InputError("no such unit");
    return std::int64_t{1} << (10 * power);
  }
  Striping striping(Text policy) override {
    if (has(policy, "!")) throw InputError("no such policy");
    return {policy.size() % 11 + 1, 1024};
  }
  std::int32_t location(Text place, Text rack) override {
    require(!place.empty(), "a place is not empty");
    if (has(place, "!")) throw InputError("no such host");
    return locations.intern(std::string(rack) + std::string(place.substr(0, place.find(':'))));
  }

  Names locations;
};

/// Checks the listing, and gives all of it as text.
inline std::string checked(const Listing& listing, const Names& locations) {
  const auto& [starts, replicas, files, offsets, lengths, held, paths] = listing;
  require(
      starts.size() == files.size() + 1 && offsets.size() == files.size() && lengths.size() == files.size(),
      "every block is in every column");
  require(starts[0] == 0 && std::ranges::is_sorted(starts) && starts[files.size()] == std::ssize(replicas),
          "starts rise from 0 to the number of replicas");
  require(held.empty() || held.size() == replicas.size(), "parts are by replica");
  std::string text;
  for (std::size_t block = 0; block < files.size(); ++block) {
    require(files[block] >= kUnknown && files[block] < paths.size(), "a block's file is listed");
    require(offsets[block] >= 0 && lengths[block] >= kUnknown, "no offset or length has overflowed");
    text += "\n" + std::to_string(offsets[block]) + "+" + std::to_string(lengths[block]) + " ";
    if (files[block] != kUnknown) text += paths[files[block]];
    for (auto at = starts[block]; at < starts[block + 1]; ++at) {
      require(replicas[at] >= 0 && replicas[at] < locations.size(), "a replica's location is known");
      const auto part = held.empty() ? kUnknown : held[at];
      require(part >= kUnknown && part <= lengths[block], "a part is within its block");
      text += " " + locations[replicas[at]] + "=" + std::to_string(part);
    }
  }
  return text;
}

/// Reads the text whole, and in small chunks, with readers from `make(vocabulary)`. Both must give the same
/// sound listing, or the same error with its line.
template <typename Make>
void read_both_ways(Text text, const Make& make) {
  const auto outcome = [&](std::size_t chunk) -> std::string {
    PlainVocabulary vocabulary;
    auto reader = make(vocabulary);
    try {
      // Each chunk is a copy, so that a reader which keeps a view of one is caught.
      for (Text rest = text; !rest.empty();) {
        const std::string copy(take(rest, chunk));
        reader.feed(copy);
      }
      return checked(reader.finish(), vocabulary.locations);
    } catch (const LineError& error) {
      return error.what();
    }
  };
  require(outcome(text.size()) == outcome(text.size() % 23 + 1), "the chunks do not matter");
}

}  // namespace raddle::inputs
