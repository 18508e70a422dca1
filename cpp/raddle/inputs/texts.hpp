#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "raddle/base/column.hpp"
#include "raddle/inputs/text.hpp"

namespace raddle::inputs {

/// Folds `word` into `hash`.
inline std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
  return hash ^ (hash >> 32U);
}

inline std::uint64_t hash_of(Text text) {
  std::uint64_t hash = mixed(0, text.size());
  std::uint64_t word = 0;
  if (text.size() < sizeof word) {
    for (const char byte : text) word = word << 8U | static_cast<unsigned char>(byte);
  } else {
    for (std::size_t at = 0; at + sizeof word < text.size(); at += sizeof word) {
      std::memcpy(&word, text.data() + at, sizeof word);
      hash = mixed(hash, word);
    }
    std::memcpy(&word, text.data() + text.size() - sizeof word, sizeof word);
  }
  return mixed(mixed(hash, word), 0);
}

/// A list of strings, stored end to end.
class Texts {
 public:
  Texts() { starts_.push_back(0); }

  void push_back(Text text) {
    bytes_.append(text);
    starts_.push_back(bytes_.size());
  }

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(starts_.size() - 1); }
  Text operator[](std::int32_t index) const {
    return {bytes_.data() + starts_[index], starts_[index + 1] - starts_[index]};
  }

 private:
  GrowingColumn<char> bytes_;
  GrowingColumn<std::size_t> starts_;
};

/// Numbers distinct strings from 0, in the order first seen. Unlike `Names`, it suits tens of millions: each
/// takes about 25 bytes beyond its own.
class TextNumbers {
 public:
  [[nodiscard]] std::optional<std::int32_t> find(Text text) const {
    const auto number = slots_[slot_for(text, static_cast<std::uint32_t>(hash_of(text)))].number;
    return number < 0 ? std::nullopt : std::optional(number);
  }

  std::int32_t intern(Text text) {
    const auto hash = static_cast<std::uint32_t>(hash_of(text));
    Slot& slot = slots_[slot_for(text, hash)];
    if (slot.number >= 0) return slot.number;
    slot = {hash, size()};
    texts_.push_back(text);
    if (std::ssize(slots_) * 2 / 3 < size()) grow();
    return size() - 1;
  }

  [[nodiscard]] std::int32_t size() const { return texts_.size(); }
  Text operator[](std::int32_t number) const { return texts_[number]; }

  /// The strings by number. Nothing may be called afterwards.
  Texts finish() { return std::move(texts_); }

 private:
  struct Slot {
    std::uint32_t hash = 0;
    std::int32_t number = -1;
  };

  /// The slot that has the text, or else the empty one that it would take.
  [[nodiscard]] std::size_t slot_for(Text text, std::uint32_t hash) const {
    const auto last = slots_.size() - 1;
    auto at = hash & last;
    while (slots_[at].number >= 0 && (slots_[at].hash != hash || texts_[slots_[at].number] != text))
      at = (at + 1) & last;
    return at;
  }

  void grow() {
    const auto old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    const auto last = slots_.size() - 1;
    for (const Slot& slot : old) {
      if (slot.number < 0) continue;
      auto at = slot.hash & last;
      while (slots_[at].number >= 0) at = (at + 1) & last;
      slots_[at] = slot;
    }
  }

  Texts texts_;
  std::vector<Slot> slots_ = std::vector<Slot>(16);  // A power of two, and never full.
};

}  // namespace raddle::inputs
