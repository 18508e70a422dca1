#include "raddle/allocator/events.hpp"

#include "raddle/protocol/protocol.hpp"

namespace raddle {

std::string describe(const Outcome& outcome) {
  switch (outcome.cause) {
    case Cause::kSucceeded:
      return "succeeded";
    case Cause::kExited:
      if (outcome.status == exit_status::kOverLogLimit)
        return "was killed for writing more logs than its node allows";
      if (outcome.status == exit_status::kAfterSigkill)
        return "exited with code 137: it was killed, perhaps for passing its memory limit";
      return "exited with code " + std::to_string(outcome.status.value_or(0));
    case Cause::kLaunchFailed:
      return "could not be launched";
    case Cause::kStartTimeout:
      return "did not start in time";
    case Cause::kOverMemory:
      return "was killed for using more memory than it asked for";
    case Cause::kTimeLimit:
      return "ran past its time limit";
    case Cause::kPortTaken:
      return "found its port taken";
    case Cause::kPeerEnded:
      return outcome.status == 0 ? "finished, but not all of its gang did"
                                 : "ended with the rest of its gang";
    case Cause::kPreempted:
      return outcome.handed_over ? "handed over before it was preempted" : "was preempted";
    case Cause::kDecommissioned:
      return outcome.handed_over ? "handed over before its node went"
                                 : "was lost to the decommissioning of its node";
    case Cause::kNodeLost:
      return "was lost with its node";
    case Cause::kKilledByUs:
      return "was stopped by the driver";
    case Cause::kKilledByManager:
      return "was killed by the cluster";
    case Cause::kUnknown:
      break;
  }
  return "was lost for an unknown reason";
}

bool Outcome::overstepped() const {
  return cause == Cause::kOverMemory || (cause == Cause::kExited && (status == exit_status::kAfterSigkill ||
                                                                     status == exit_status::kOverLogLimit));
}

bool Outcome::application_fault() const {
  return cause == Cause::kExited || cause == Cause::kLaunchFailed || cause == Cause::kStartTimeout ||
         cause == Cause::kOverMemory || cause == Cause::kTimeLimit;
}

}  // namespace raddle
