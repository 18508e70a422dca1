#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "raddle/base/time.hpp"

namespace raddle::sim {

/// What a modelled process does. Times count from its start.
struct Behaviour {
  std::optional<Duration> run_time;  ///< None: until it is ended.
  std::int32_t exit_code = 0;
  std::optional<Duration> check_in;           ///< Once it has checked in, the driver also sees it disconnect.
  std::optional<Duration> exit_on_signal;     ///< How long after SIGTERM it exits. None: it has no handler.
  std::optional<Duration> exit_without_peer;  ///< How long after a bad end in its gang it exits with 1.
  Duration dies_after{};                      ///< How long its node takes to kill it.
  Duration confirmed_after{};                 ///< How long its node takes to confirm the launch.
  std::string error_output;

  // With any of these, `run_time` is the work to do, and an attempt goes on from the last save. The work ends
  // with a save too.
  std::optional<Duration> save_every;  ///< Positive. How much work lies between two saves.
  bool save_on_signal = false;         ///< On SIGTERM it saves, and then exits.
  Duration save_time{};                ///< How long a save takes. No work is done meanwhile.
  Duration restart_time{};             ///< From its start, or that of the last of its gang, until it works.

  [[nodiscard]] bool saves() const {
    return save_every || save_on_signal || save_time > Duration::zero() || restart_time > Duration::zero();
  }
  [[nodiscard]] bool catches_signal() const { return save_on_signal || exit_on_signal; }
};

}  // namespace raddle::sim
