#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "raddle/cluster/node.hpp"

namespace raddle {

/// A set of a cluster's nodes, one bit each. Sets that are combined must have the same universe.
class NodeSet {
 public:
  NodeSet() = default;
  explicit NodeSet(std::int32_t universe) : universe_(universe), words_((universe + 63) / 64) {}

  static NodeSet all(std::int32_t universe) { return ~NodeSet(universe); }

  /// The nodes for which `test(node)` holds.
  template <typename Test>
  static NodeSet where(std::int32_t universe, Test test) {
    NodeSet set(universe);
    for (NodeId node = 0; node < universe; ++node) {
      set.words_[node / 64] |= static_cast<std::uint64_t>(static_cast<bool>(test(node))) << (node % 64);
    }
    return set;
  }

  /// False for a node past the universe, so an empty NodeSet{} suits any cluster.
  [[nodiscard]] bool contains(NodeId node) const {
    return node < universe_ && (words_[node / 64] & bit(node)) != 0;
  }
  void insert(NodeId node) { words_[node / 64] |= bit(node); }
  void erase(NodeId node) { words_[node / 64] &= ~bit(node); }

  [[nodiscard]] std::int32_t universe() const { return universe_; }
  [[nodiscard]] bool empty() const { return !first_from(0); }
  [[nodiscard]] std::int32_t count() const {
    std::int32_t total = 0;
    for (const auto word : words_) total += bits_in(word);
    return total;
  }

  [[nodiscard]] bool includes(const NodeSet& other) const {
    for (std::size_t i = 0; i < words_.size(); ++i) {
      if ((other.words_[i] & ~words_[i]) != 0) return false;
    }
    return true;
  }

  /// The lowest member that is `first` or higher.
  [[nodiscard]] std::optional<NodeId> first_from(NodeId first) const {
    auto mask = ~(bit(first) - 1);
    for (std::size_t index = first / 64; index < words_.size(); ++index, mask = ~std::uint64_t{0}) {
      if (const auto word = words_[index] & mask)
        return static_cast<NodeId>(index * 64) + std::countr_zero(word);
    }
    return std::nullopt;
  }

  /// Calls `visit(node)` in rising order.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (std::size_t index = 0; index < words_.size(); ++index) {
      for (auto word = words_[index]; word != 0; word &= word - 1) {
        visit(static_cast<NodeId>(index * 64) + std::countr_zero(word));
      }
    }
  }

  NodeSet& operator&=(const NodeSet& other) {
    for (std::size_t i = 0; i < words_.size(); ++i) words_[i] &= other.words_[i];
    return *this;
  }
  NodeSet& operator|=(const NodeSet& other) {
    for (std::size_t i = 0; i < words_.size(); ++i) words_[i] |= other.words_[i];
    return *this;
  }
  NodeSet& operator-=(const NodeSet& other) {
    for (std::size_t i = 0; i < words_.size(); ++i) words_[i] &= ~other.words_[i];
    return *this;
  }
  friend NodeSet operator&(NodeSet left, const NodeSet& right) { return std::move(left &= right); }
  friend NodeSet operator|(NodeSet left, const NodeSet& right) { return std::move(left |= right); }
  friend NodeSet operator-(NodeSet left, const NodeSet& right) { return std::move(left -= right); }
  friend NodeSet operator~(NodeSet set) {
    for (auto& word : set.words_) word = ~word;
    if (set.universe_ % 64 != 0) set.words_.back() &= bit(set.universe_) - 1;
    return set;
  }
  bool operator==(const NodeSet&) const = default;

 private:
  friend class SparseNodeSet;

  static std::uint64_t bit(NodeId node) { return std::uint64_t{1} << (node % 64); }

  /// Plain x86-64 has no instruction for std::popcount, which is then a call for each word.
  static std::int32_t bits_in(std::uint64_t word) {
    word -= (word >> 1U) & 0x5555'5555'5555'5555U;
    word = (word & 0x3333'3333'3333'3333U) + ((word >> 2U) & 0x3333'3333'3333'3333U);
    word = (word + (word >> 4U)) & 0x0F0F'0F0F'0F0F'0F0FU;
    return static_cast<std::int32_t>((word * 0x0101'0101'0101'0101U) >> 56U);
  }

  std::int32_t universe_ = 0;
  std::vector<std::uint64_t> words_;
};

/// A NodeSet without its empty words, so that any number of disjoint ones take linear space.
/// A NodeSet that it is combined with must have all its members in its universe.
class SparseNodeSet {
 public:
  SparseNodeSet() = default;
  explicit SparseNodeSet(const NodeSet& nodes);

  void insert(NodeId node);
  void erase(NodeId node);

  [[nodiscard]] bool empty() const { return words_.empty(); }
  [[nodiscard]] std::int32_t count_in(const NodeSet& nodes) const;
  void add_to(NodeSet& nodes) const;

  /// Calls `visit(node)` in rising order.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (auto [index, bits] : words_) {
      for (; bits != 0; bits &= bits - 1) visit(index * 64 + std::countr_zero(bits));
    }
  }

 private:
  struct Word {
    std::int32_t index;
    std::uint64_t bits;
  };

  /// The node's word, or where it would go.
  std::vector<Word>::iterator word_of(NodeId node);

  std::vector<Word> words_;  // By rising index.
};

}  // namespace raddle
