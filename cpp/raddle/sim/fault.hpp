#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "raddle/cluster/node.hpp"
#include "raddle/constraint/constraint.hpp"

namespace raddle::sim {

/// Something that goes wrong. A flat record: each kind reads the fields named beside it.
struct Fault {
  enum class Kind : std::uint8_t {
    // On nodes. With `lasting`, they are back that long after they went; if `replaced`, as new hosts.
    kDrain,         ///< A graceful decommission, with `notice` as its time-out.
    kSpot,          ///< The driver's watcher gives `notice`, and then the node shuts down.
    kKillNode,      ///< It dies at once, and its manager finds out after `delay`.
    kRecommission,  ///< It is back in service. Unless `announced`, only a listing shows it.
    kBadNode,       ///< Every process started on it exits with `status`, for `lasting`.
    kLoad,          ///< Other applications take `load` of it, or what is free, for `lasting`.

    // On running workers.
    kPreempt,  ///< A warning, and the kill after `notice`.
    kCrash,    ///< The container ends with `status`.

    // On sites, for `lasting`.
    kRestart,   ///< The manager is down, and comes back with what its nodes tell it.
    kSilence,   ///< The manager goes on scheduling, but cannot be reached.
    kMessages,  ///< Messages are `late` by up to `delay`, `lost` or `duplicated`, with those chances.
    kKill,      ///< Someone kills the application.
  };

  Kind kind = Kind::kDrain;
  Time at;
  std::optional<Duration> every;  ///< Positive. It comes again, on newly drawn victims, before `until`.
  /// Positive. In place of `every`, it comes at random times after `at`, this far apart on average.
  std::optional<Duration> mean_interval;
  Time until = kNever;

  // Victims match all of these that are given.
  std::optional<SiteId> site;
  std::vector<std::string> hosts;
  std::optional<Constraint> where;
  std::vector<std::string> workers;  ///< Names of workers, groups or containers.

  /// Narrows the matching nodes to one: the one at this place in an order that the seed fixes.
  std::optional<std::size_t> slot;
  bool or_elsewhere = false;  ///< If none of `workers` runs on the matching nodes, those on any other match.

  // How many of those are drawn. With neither, all are hit.
  std::optional<std::int32_t> count;
  std::optional<double> share;

  std::optional<Duration> notice;
  std::optional<Duration> lasting;
  Duration delay{};
  bool replaced = false;
  bool announced = true;
  std::int32_t status = 1;
  double load = 1;
  double late = 0;
  double lost = 0;
  double duplicated = 0;
};

/// By Fault::Kind, as scenarios and traces spell them.
inline constexpr std::array kFaultNames{"drain",           "spot",    "kill_node", "recommission",
                                        "bad_node",        "load",    "preempt",   "crash",
                                        "restart_manager", "silence", "messages",  "kill_application"};

}  // namespace raddle::sim
