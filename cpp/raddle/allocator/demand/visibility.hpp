#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "raddle/allocator/settings.hpp"
#include "raddle/constraint/stages.hpp"

namespace raddle::allocation {

/// How a group's constraint is judged.
struct Judging {
  std::vector<Stage> stages;
  bool server_side = false;  ///< The manager places it, from ConstrainedAsks.
  std::string watcher;       ///< A group whose constraint needs the manager to place this one, if any.
};

/// Decides which groups the manager places. It sees the tags of those groups only, and we see no other
/// application's.
class Visibility {
 public:
  /// Throws InputError, and changes nothing, if an earlier group keeps both sides from judging the
  /// constraint.
  Judging add(const GroupSpec& spec);
  void remove(const std::string& group);

 private:
  std::set<std::string> placed_by_us_;
  std::map<std::string, std::string>
      watchers_;  // By each tag that the manager must see, a group that names it.
};

}  // namespace raddle::allocation
