#pragma once

// What survives the driver. Places are names, because ids belong to one allocator.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "raddle/allocator/events.hpp"

namespace raddle {

struct SavedWorker {
  std::int32_t index = 0;
  std::int32_t attempts = 0;  ///< Those begun.
  std::int32_t failures = 0;
  bool succeeded = false;
  bool launched = false;
  bool ready = false;
  bool leaving = false;  ///< Being stopped or drained.
  SiteId site = 0;
  ContainerId container;  ///< Empty if it has none, and is not one that succeeded.
  std::string host;
  Resources granted;
  std::optional<std::int32_t> rank;
  std::optional<std::int32_t> port;
};

/// A worker that has no record has never had a container.
struct SavedGroup {
  GroupId group = 0;
  std::int32_t target = 0;
  std::int32_t next_index = 0;
  std::optional<std::string> failure;
  std::vector<SavedWorker> workers;
  std::vector<std::int32_t> gone;  ///< Workers whose records are to be dropped.

  /// The worker that reads each of `blocks`. If `blocks` is empty, this covers all the job's blocks, or none.
  std::vector<std::int32_t> worker_of;
  std::vector<BlockId> blocks;

  bool cancelled = false;
};

/// YARN keeps a master's asks and blacklist and does not report them, so the next one must undo them.
struct SavedSite {
  SiteId site = 0;
  AskId next_ask = 1;
  std::vector<Ask> asks;  ///< Each cancels one key.
  std::vector<ConstrainedAsk> constrained_asks;
  std::vector<std::string> excluded;
};

/// All of an allocator's records, or those that have changed. Each replaces any earlier one of the same
/// thing.
struct Records {
  std::vector<SavedGroup> groups;
  std::vector<SavedSite> sites;
};

}  // namespace raddle
