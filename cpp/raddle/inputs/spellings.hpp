#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "raddle/base/error.hpp"
#include "raddle/inputs/texts.hpp"

namespace raddle::inputs {

/// Numbers by short texts, which are few and are looked up for every replica. A look-up reads one slot of a
/// sparse table and one record, where `TextNumbers` saves memory and reads twice as much.
class Spellings {
 public:
  [[nodiscard]] std::optional<std::int32_t> find(Text text) const {
    const auto last = slots_.size() - 1;
    for (auto at = hash_of(text) & last; slots_[at] != kEmpty; at = (at + 1) & last) {
      const auto [known, number] = record_at(slots_[at]);
      if (same_bytes(known, text)) return number;
    }
    return std::nullopt;
  }

  /// Starts to bring into the cache what `find` will read for these. Asked for together, they do not wait for
  /// memory in turn.
  void prefetch(std::span<const Text> texts) const {
    for (const Text text : texts) {
      const auto start = slots_[hash_of(text) & (slots_.size() - 1)];
      if (start == kEmpty) continue;
      __builtin_prefetch(&records_[start]);
      __builtin_prefetch(&records_[std::min(start + sizeof(Head) + text.size(), records_.size()) - 1]);
    }
  }

  /// The text must be new.
  void add(Text text, std::int32_t number) {
    if (records_.size() >= kEmpty) throw InputError("the replicas' locations are spelt in too many ways");
    const auto start = static_cast<std::uint32_t>(records_.size());
    const Head head{static_cast<std::uint32_t>(text.size()), number};
    records_.resize(records_.size() + sizeof head);
    std::memcpy(&records_[start], &head, sizeof head);
    records_ += text;
    enter(start);
    if (3 * ++count_ <= slots_.size()) return;
    for (const auto each : std::exchange(slots_, std::vector(2 * slots_.size(), kEmpty))) {
      if (each != kEmpty) enter(each);
    }
  }

 private:
  static constexpr std::uint32_t kEmpty = UINT32_MAX;

  struct Head {
    std::uint32_t size;
    std::int32_t number;
  };

  [[nodiscard]] std::pair<Text, std::int32_t> record_at(std::uint32_t start) const {
    Head head{};
    std::memcpy(&head, &records_[start], sizeof head);
    return {{records_.data() + start + sizeof head, head.size}, head.number};
  }

  void enter(std::uint32_t start) {
    const auto last = slots_.size() - 1;
    auto at = hash_of(record_at(start).first) & last;
    while (slots_[at] != kEmpty) at = (at + 1) & last;
    slots_[at] = start;
  }

  std::string records_;                                         // Each is a Head, and then its text.
  std::vector<std::uint32_t> slots_ = std::vector(16, kEmpty);  // Where records start. A power of two.
  std::size_t count_ = 0;
};

}  // namespace raddle::inputs
