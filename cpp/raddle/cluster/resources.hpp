#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace raddle {

/// Amounts by kind, in the order of the kinds' names. Memory is in MiB; a kind that is absent is 0.
///
/// Every node, request and container has one, nearly always of cores and memory alone. So it is a small map
/// that holds two kinds without the heap. Adding a kind moves the others.
class Resources {
 public:
  using Entry = std::pair<std::string, std::int64_t>;

  Resources() = default;
  Resources(std::initializer_list<Entry> entries);

  [[nodiscard]] const Entry* begin() const { return many_.empty() ? few_.data() : many_.data(); }
  [[nodiscard]] const Entry* end() const { return begin() + size(); }
  [[nodiscard]] std::size_t size() const { return many_.empty() ? few_count_ : many_.size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] const Entry* find(std::string_view kind) const {
    return std::ranges::find(*this, kind, &Entry::first);
  }
  [[nodiscard]] bool contains(std::string_view kind) const {
    return std::ranges::count(*this, kind, &Entry::first) > 0;
  }

  /// Returns the kind's amount, which starts at `amount` if the kind was absent.
  std::int64_t& emplace(std::string_view kind, std::int64_t amount);
  std::int64_t& operator[](std::string_view kind) { return emplace(kind, 0); }
  void clear() { *this = {}; }

  bool operator==(const Resources& other) const { return std::ranges::equal(*this, other); }

 private:
  std::array<Entry, 2> few_;
  std::size_t few_count_ = 0;
  std::vector<Entry> many_;  // All the entries, once `few_` cannot hold them.
};

inline constexpr std::string_view kCores = "cores";
inline constexpr std::string_view kMemory = "memory";

std::int64_t amount(const Resources& resources, std::string_view kind);

/// "4 cores", "8 GiB", "1 gpu".
std::string describe(std::string_view kind, std::int64_t amount);

/// "4 cores, 8 GiB, 2 gpus", leaving out what is 0.
std::string describe(const Resources& resources);

}  // namespace raddle
