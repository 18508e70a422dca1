#pragma once

// What comes out of the allocator: actions for a backend, and events and status for the driver.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "raddle/cluster/blocks.hpp"
#include "raddle/health/decommission.hpp"
#include "raddle/placement/replica_index.hpp"
#include "raddle/protocol/protocol.hpp"

namespace raddle {

using GroupId = std::int32_t;

inline constexpr GroupId kMaxGroups = 1 << 16;

/// The group is part of an ask's id, so that even a grant for an ask long gone can be traced.
constexpr GroupId group_of(AskId ask) { return static_cast<GroupId>(ask % kMaxGroups); }

/// One run of a worker, in one container.
struct Attempt {
  GroupId group = 0;
  std::string worker;       ///< "<group>-<index>".
  std::int32_t index = 0;   ///< A job's are 0 to count - 1. A service never uses one twice.
  std::int32_t number = 0;  ///< 0 for the worker's first run.
  SiteId site = 0;
  ContainerId container;
  std::string host;
  Resources granted;
  std::optional<std::int32_t> rank;  ///< In a gang.
  std::optional<std::int32_t> port;  ///< One that it is to listen on. In a gang, only rank 0 has one.
};

/// What a gang's worker needs to find the others.
struct Rendezvous {
  std::shared_ptr<const std::vector<std::string>> hosts;  ///< By rank. A run's launches share them.
  std::int32_t port = 0;                                  ///< Rank 0's.
  std::int32_t local_rank = 0;                            ///< Among those on its node,
  std::int32_t local_size = 0;                            ///< and how many those are.
};

/// Something to do on a container's node. Asks, releases and exclusions travel in a Call instead.
struct Action {
  enum class Kind : std::uint8_t {
    /// Start the process. Ask may_launch() just before, and answer with launched() or launch_failed(). A
    /// repeated launch must not start a second process.
    kLaunch,

    /// Tell the process that it should drain.
    kSignal,

    /// Send SIGTERM to a process that catches it, once, and end one that does not. Answer as for kKill.
    kStop,

    /// End the process now. Answer with node_answered() or node_silent(). It is repeated until the end is
    /// known.
    kKill,
  };

  Kind kind;
  Attempt attempt;
  std::vector<BlockId> blocks;           ///< Of a job's worker, on launch, in rising order.
  std::optional<Rendezvous> rendezvous;  ///< Of a gang's worker, on launch.
};

/// Something to do at a site's manager, or at all of its nodes. Any may end in unreachable() or site_ended().
struct Errand {
  enum class Kind : std::uint8_t {
    kSubmit,    ///< Submit a new application, and register with it. Answer with registered().
    kRegister,  ///< Register with the application that is there. Answer with registered().
    kList,      ///< Answer with listed().
    kAllocate,  ///< Send `call`. Answer with replied(), refused(), unregistered() or withheld().
    kPoll,      ///< Ask the nodes which of `containers` have ended. Answer for those with node_answered().
  };

  Kind kind;
  Call call;
  std::vector<ContainerId> containers;  ///< Sorted.
};

/// Why nothing more can be asked of a site.
enum class Ending : std::uint8_t {
  kFailed,  ///< We cannot go on there.
  kOver,    ///< Its manager has ended the application, as it does when a master expires.
  kKilled,  ///< Someone has killed the application, which ends it at every site.
};

enum class Cause : std::uint8_t {
  kSucceeded,
  kExited,
  kLaunchFailed,
  kStartTimeout,
  kOverMemory,
  kTimeLimit,
  kPortTaken,
  kPeerEnded,  ///< Another worker of its gang had ended.
  kPreempted,
  kDecommissioned,
  kNodeLost,
  kKilledByUs,
  kKilledByManager,
  kUnknown,
};

/// Why an attempt ended.
struct Outcome {
  Cause cause = Cause::kUnknown;
  std::optional<std::int32_t> status;  ///< None if the container's end was not seen.
  std::string diagnostics;
  bool handed_over = false;  ///< It was draining, and left in time: on its signal, or let go by the driver.

  /// Whether this kind of end is held against the application.
  [[nodiscard]] bool application_fault() const;

  /// Whether the worker was killed for taking too much, which says nothing of its node.
  [[nodiscard]] bool overstepped() const;
};

/// "exited with code 3", "was preempted".
std::string describe(const Outcome& outcome);

enum class DrainReason : std::uint8_t { kNodeVanishing, kNodeDraining, kPreemption, kRequested };

/// A flat record: each kind fills the fields named beside it.
struct Event {
  enum class Kind : std::uint8_t {
    kWorkerStarted,    ///< attempt
    kWorkerReady,      ///< attempt
    kWorkerDraining,   ///< attempt, drain_reason, deadline. The first step: take no new work, and migrate.
    kWorkerResumed,    ///< attempt. Its drain was called off.
    kWorkerEnded,      ///< attempt, outcome. Once for each attempt that was launched.
    kGroupSucceeded,   ///< attempt.group
    kGroupFailed,      ///< attempt.group, message; attempt and outcome of the last failure, if any
    kGroupBlocked,     ///< attempt.group, message. It has met an Obstacle.
    kNodeExcluded,     ///< attempt.host and .site; message
    kNodeReadmitted,   ///< attempt.host and .site
    kNodeDrainStep,    ///< attempt.host and .site; phase, deadline
    kManagerLost,      ///< attempt.site; message
    kManagerRegained,  ///< attempt.site
  };

  Kind kind;
  Time time;
  Attempt attempt;
  Outcome outcome;
  DrainReason drain_reason = DrainReason::kRequested;
  DrainPhase phase = DrainPhase::kInService;
  Time deadline = kNever;
  std::string message;
};

enum class WorkerState : std::uint8_t {
  kPending,  ///< It wants a container.
  kBackingOff,
  kStarting,  ///< It has a container, and is not ready yet.
  kReady,     ///< The only state in which it should be given work.
  kDraining,
  kDisconnected,
  kStopping,
  kFailed,  ///< It has used up its attempts, in a job that keeps going.
  kEnded,   ///< The application was closed before it could succeed, and it has no container.
  kSucceeded,
};

struct WorkerStatus {
  WorkerState state;
  Attempt attempt;  ///< Its present one, or the one that succeeded. Otherwise it has no container or host.
  bool leaving = false;  ///< A service's, on its way out: it no longer counts towards the target.
};

/// Why waiting for a group is pointless until the cluster or the request changes.
enum class Obstacle : std::uint8_t { kNone, kNeverFits, kNoNodeQualifies, kAllExcluded };

struct GroupStatus {
  std::int32_t target = 0;

  // Workers, by WorkerState.
  std::int32_t pending = 0;
  std::int32_t backing_off = 0;
  std::int32_t starting = 0;
  std::int32_t ready = 0;
  std::int32_t draining = 0;
  std::int32_t disconnected = 0;
  std::int32_t stopping = 0;
  std::int32_t succeeded = 0;
  std::int32_t given_up = 0;  ///< kFailed.

  std::int32_t asked = 0;     ///< Containers that the managers have been asked for and still owe.
  std::int32_t failures = 0;  ///< In the window, and not charged to a node.
  std::int32_t failure_limit = 0;
  Obstacle obstacle = Obstacle::kNone;
  bool failed = false;
  bool cancelled = false;
};

/// How near a group's placed workers are to their blocks.
struct Locality {
  std::int32_t blocks = 0;
  Reach reach;
  std::int32_t unmatched = 0;         ///< With no replica on any node of the cluster.
  std::optional<std::int64_t> bytes;  ///< Of all the blocks. If it is not known, nor are those in `reach`.
};

}  // namespace raddle
