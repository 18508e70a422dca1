#pragma once

// What the allocator and a resource manager say to each other: YARN's allocate call, without its encoding.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "raddle/cluster/node.hpp"
#include "raddle/constraint/constraint.hpp"

namespace raddle {

/// YARN's allocation request id. Positive, and never used for a second batch.
using AskId = std::int64_t;

/// The manager's name for a container, unique within its site.
using ContainerId = std::string;

/// One of YARN's ResourceRequest rows. `count` replaces what the manager holds for `name`.
struct AskRow {
  std::string name;  ///< A host, a rack, or kAnywhere.
  std::int32_t count = 0;
  bool relax = true;  ///< False on a rack or kAnywhere: grant only where a narrower row also asks.

  bool operator==(const AskRow&) const = default;
};

inline constexpr std::string_view kAnywhere = "*";

/// The rows of one request key that have changed. A kAnywhere row of 0 drops the key.
struct Ask {
  AskId id = 0;
  std::int32_t priority = 0;
  Resources size;
  std::string label;  ///< For the kAnywhere row; "" leaves the partition to the queue.
  std::vector<AskRow> rows;
};

/// YARN's SchedulingRequest. Only `count` ever changes under one id, and 0 cancels it.
struct ConstrainedAsk {
  AskId id = 0;
  std::int32_t priority = 0;
  Resources size;
  std::int32_t count = 0;
  std::string tag;
  std::optional<Constraint> constraint;  ///< As lower_for_hadoop gives it.
};

/// One heartbeat. It never has both kinds of ask, because YARN would drop the constrained ones.
struct Call {
  std::vector<Ask> asks;
  std::vector<ConstrainedAsk> constrained_asks;
  std::vector<ContainerId> releases;
  std::vector<std::string> exclude;  ///< Hosts to add to the application's blacklist.
  std::vector<std::string> readmit;  ///< Hosts to take off it.
  float progress = 0;
};

struct Grant {
  ContainerId container;
  AskId ask = 0;
  std::string host;
  Resources size;  ///< As granted, which may be more than was asked, or less of a kind not enforced.
};

/// YARN's ContainerExitStatus. Positive values are the process's own.
namespace exit_status {
inline constexpr std::int32_t kAborted = -100;
inline constexpr std::int32_t kDisksFailed = -101;
inline constexpr std::int32_t kPreempted = -102;
inline constexpr std::int32_t kOverVirtualMemory = -103;
inline constexpr std::int32_t kOverPhysicalMemory = -104;
inline constexpr std::int32_t kKilledByMaster = -105;
inline constexpr std::int32_t kKilledByManager = -106;
inline constexpr std::int32_t kApplicationEnded = -107;
inline constexpr std::int32_t kKilledByNodeScheduler = -108;
inline constexpr std::int32_t kOverLogLimit = -109;
inline constexpr std::int32_t kNeverStarted = -1000;

/// The bootstrap's status when another process has the worker's port. It is Linux's number for that error.
inline constexpr std::int32_t kPortTaken = 98;

/// The status of a process that SIGKILL has ended, which is how a cgroup enforces its memory limit.
inline constexpr std::int32_t kAfterSigkill = 137;

/// The status of a process that SIGTERM has ended. The bootstrap also reports it for one that caught that and
/// exited with 0.
inline constexpr std::int32_t kAfterSigterm = 143;
}  // namespace exit_status

struct Exit {
  ContainerId container;
  std::int32_t status = 0;
  std::string diagnostics;
};

struct Rejection {
  AskId ask = 0;
  std::string reason;
};

/// The answer to a Call. Anything in it may be late, repeated or no longer wanted.
struct Reply {
  std::vector<Grant> grants;
  std::vector<Exit> exits;       ///< After kAborted or kPreempted, the node may still run the process.
  std::vector<Grant> survivors;  ///< Containers from before a registration, reported only now.
  std::vector<Node> updated_nodes;
  std::vector<ContainerId> preemption_warnings;
  std::vector<Rejection> rejections;
  std::optional<Resources> headroom;  ///< What the queue would still give, in the default partition.
  std::string held_back;  ///< A sentence on why the queue has not let the application begin, if it has not.
};

/// The answer to registering: the first time, after the manager restarted, or on attaching.
struct Registration {
  SiteRules rules;  ///< Its name is ignored.
  std::vector<Grant> survivors;

  /// For how long a live container or node may still be missing from the manager's reports. A restarted
  /// manager learns of them only as their nodes call in.
  Duration settling{};
};

}  // namespace raddle
