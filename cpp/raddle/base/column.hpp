#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace raddle {

/// An array that never changes, so that its copies, and NumPy's views of it, share one block of memory.
template <typename T>
class Column {
 public:
  Column() = default;
  Column(std::shared_ptr<const T> values, std::size_t size) : values_(std::move(values)), size_(size) {}
  Column(std::vector<T> values) : size_(values.size()) {
    const auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    values_ = {owner, owner->data()};
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] const T* data() const { return values_.get(); }
  [[nodiscard]] const T* begin() const { return data(); }
  [[nodiscard]] const T* end() const { return data() + size_; }
  const T& operator[](std::size_t index) const { return data()[index]; }

  bool operator==(const Column& other) const { return std::ranges::equal(*this, other); }

 private:
  std::shared_ptr<const T> values_;
  std::size_t size_ = 0;
};

/// A column that is being filled. It grows by `realloc`, which moves a large array's pages and copies none.
/// A vector would hold the old array beside the new one.
template <typename T>
  requires std::is_trivial_v<T>
class GrowingColumn {
 public:
  void push_back(T value) {
    make_room(1);
    data()[size_++] = value;
  }

  void append(std::span<const T> values) {
    make_room(values.size());
    std::ranges::copy(values, data() + size_);
    size_ += values.size();
  }

  /// Adds `value` until there are at least `size`.
  void pad(std::size_t size, T value) {
    while (size_ < size) push_back(value);
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] T* data() const { return values_.get(); }
  [[nodiscard]] T& back() const { return data()[size_ - 1]; }
  T& operator[](std::size_t index) const { return data()[index]; }

  /// Leaves this one empty.
  Column<T> finish() {
    reallocate(std::max<std::size_t>(size_, 1));
    capacity_ = 0;
    return {std::move(values_), std::exchange(size_, 0)};
  }

 private:
  struct Free {
    void operator()(T* values) const { std::free(values); }
  };

  void make_room(std::size_t more) {
    constexpr std::size_t kLeast = 64;
    if (size_ + more > capacity_) reallocate(std::max({size_ + more, capacity_ + capacity_ / 4, kLeast}));
  }

  void reallocate(std::size_t capacity) {
    T* const old = values_.release();
    void* const moved = std::realloc(old, capacity * sizeof(T));
    values_.reset(moved == nullptr ? old : static_cast<T*>(moved));
    if (moved == nullptr) throw std::bad_alloc();
    capacity_ = capacity;
  }

  std::unique_ptr<T, Free> values_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace raddle
