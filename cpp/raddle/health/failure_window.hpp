#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "raddle/base/time.hpp"

namespace raddle {

/// Counts the failures at or after `now - window`, in bounded memory. Time must not go backwards.
///
/// The count is exact up to kExactInstants distinct times in the window. In a larger storm, neighbours are
/// merged, and a failure may then count for up to a thousandth of the window too long.
class FailureWindow {
 public:
  static constexpr std::size_t kExactInstants = 4096;

  /// With no window, failures never age.
  explicit FailureWindow(std::optional<Duration> window) : window_(window.value_or(Duration::max())) {}

  /// Records a failure. Returns the count in the window, which includes it.
  std::int64_t record(Time now) {
    const auto counted = count(now) + 1;
    ++recorded_;
    if (window_ == Duration::max()) return counted;
    const auto held = instants_held();
    if (held == 0 || now - last_opened_ > (held < kExactInstants ? Duration::zero() : window_ / 1024)) {
      if (held == ring_.size()) grow();
      ++end_;
      last_opened_ = now;
      oldest_time_ = std::min(oldest_time_, now);
    }
    at(end_ - 1) = {now, recorded_};
    return counted;
  }

  std::int64_t count(Time now) {
    while (now - oldest_time_ > window_) {
      aged_ = at(oldest_++).recorded;
      oldest_time_ = oldest_ == end_ ? kNever : at(oldest_).time;
    }
    return recorded_ - aged_;
  }

  void clear() { *this = FailureWindow(window_); }

  [[nodiscard]] std::size_t instants_held() const { return end_ - oldest_; }

 private:
  struct Mark {
    Time time;              ///< Of the last failure that it stands for.
    std::int64_t recorded;  ///< The running total up to that one.
  };

  Mark& at(std::uint32_t position) { return ring_[position & (ring_.size() - 1)]; }

  void grow() {
    std::vector<Mark> larger(std::max<std::size_t>(4, 2 * ring_.size()));
    for (auto position = oldest_; position != end_; ++position)
      larger[position & (larger.size() - 1)] = at(position);
    ring_ = std::move(larger);
  }

  Duration window_;
  std::vector<Mark> ring_;    // Its size is a power of two, so positions may wrap round.
  std::uint32_t oldest_ = 0;  // Marks before this position have aged.
  std::uint32_t end_ = 0;
  Time oldest_time_ = kNever;  // Spares most counts a look into the ring.
  Time last_opened_;           // When the newest mark got its first failure.
  std::int64_t recorded_ = 0;
  std::int64_t aged_ = 0;
};

}  // namespace raddle
