#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "raddle/allocator/events.hpp"
#include "raddle/sim/behaviour.hpp"
#include "raddle/sim/recorder.hpp"

namespace raddle::sim {

/// Where the time of the processes that save their work has gone. Each is in seconds, summed over them.
struct WorkTally {
  double kept = 0;  ///< Work that is saved, or still may be.
  double lost = 0;  ///< Work that was not saved when its process, or another of its gang, ended.
  double saving = 0;
  double restarting = 0;  ///< The rest: starting up, and waiting for peers or to be stopped.
};

/// One attempt at work that is saved: that of a job's worker, or of a whole gang, which works in step.
struct WorkRun {
  enum class Phase : std::uint8_t { kGathering, kStarting, kWorking, kSaving, kOver };

  std::int32_t number = 0;    ///< That of its attempts.
  std::int32_t missing = 1;   ///< Processes that have yet to start.
  Duration* saved = nullptr;  ///< How much of the work is safe. All attempts at it share this.

  DriverId driver = 0;
  std::vector<Attempt> savers;  ///< Its processes that save.
  Behaviour behaviour;          ///< That of the first of them, which is the lowest rank.

  Phase phase = Phase::kGathering;
  Time since;          ///< When the phase began.
  Duration reached{};  ///< How far the work had come by then.
  Duration unsaved{};  ///< The part of that which no save holds.
  bool is_signalled = false;
  std::uint32_t version = 0;  ///< Rises with each phase, so that older timers do nothing.
};

/// What outlives the attempts of a job's worker, or of a gang.
struct Progress {
  Duration saved{};
  std::shared_ptr<WorkRun> latest;
};

}  // namespace raddle::sim
