#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "raddle/allocator/events.hpp"
#include "raddle/allocator/settings.hpp"
#include "raddle/base/log.hpp"

namespace raddle::allocation {

using WorkerIndex = std::int32_t;
inline constexpr WorkerIndex kNoWorker = -1;

/// What every part of an allocator shares: its settings, the time, and the way out to the driver.
struct Context {
  const Policy policy;
  const Logger logger;
  std::uint64_t seed = 0;  ///< For what should differ between applications: ports, and gangs' pauses.
  Time now;                ///< Only a step moves it.
  std::vector<Event> events;

  /// Adds an event for the driver, and returns it so that the caller can fill in its other fields.
  Event& emit(Event::Kind kind, Attempt attempt) {
    return events.emplace_back(Event{.kind = kind, .time = now, .attempt = std::move(attempt)});
  }
};

}  // namespace raddle::allocation
