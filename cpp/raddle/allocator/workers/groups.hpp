#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "raddle/allocator/workers/group.hpp"

namespace raddle::allocation {

/// Owns the groups, and finds containers by id and by node. What it hands out to be changed is touched.
class Groups {
 public:
  Groups(const Context& context, std::size_t sites)
      : context_(context), containers_(sites), ports_given_(Random(context.seed).next()) {}

  const Group& add(const GroupSpec& spec, std::int32_t count);

  /// Ends the group, and frees its name. It may be repeated.
  void cancel(GroupId group);

  /// Throws InputError for a group that was never added.
  [[nodiscard]] const Group& at(GroupId group) const;
  Group& change(GroupId group);

  /// Calls Group::take_changes, without making the group active.
  bool take_changes(GroupId group, bool all, SavedGroup& saved) {
    return groups_[group].take_changes(all, saved);
  }

  /// Returns the container for a change, or null if there is no such container.
  Container* change(SiteId site, const ContainerId& container);
  Container* change_present(GroupId group, WorkerIndex index);

  std::vector<Container*> change_in(SiteId site);
  std::vector<Container*> change_on(NodeId node);

  /// These call Group's methods of the same names, and keep the indexes by id and by node up to date.
  Container& hold(Attempt attempt, NodeId node);
  void drop(const Container& container);

  /// A port that none of our containers on the node has. Only the node can tell whether it is free.
  std::int32_t pick_port(NodeId node);

  /// Makes later steps skip the idle groups, until those are changed again.
  void set_idle_aside();
  [[nodiscard]] const std::set<GroupId>& active() const { return active_; }

  /// The groups that may have changed since the last call.
  std::set<GroupId> take_unsaved();

  [[nodiscard]] GroupId size() const { return static_cast<GroupId>(groups_.size()); }
  [[nodiscard]] bool has(const std::string& name) const { return names_.contains(name); }
  [[nodiscard]] const std::map<ContainerId, Container*>& containers_in(SiteId site) const {
    return containers_[site];
  }
  [[nodiscard]] bool has_containers() const { return !containers_on_.empty(); }

  /// The share of all jobs' workers that have succeeded.
  [[nodiscard]] float progress() const;

 private:
  Container* touched(Container* container);

  const Context& context_;
  std::deque<Group> groups_;
  std::set<std::string> names_;
  std::set<GroupId> active_;
  std::set<GroupId> set_aside_unsaved_;
  std::vector<std::map<ContainerId, Container*>> containers_;  // The sessions, indexed by site.
  std::multimap<NodeId, Container*> containers_on_;
  std::uint64_t ports_given_;      // From a random start, so that applications seldom collide.
  std::int64_t idle_workers_ = 0;  // Of the jobs that have been set aside.
  std::int64_t idle_successes_ = 0;
};

}  // namespace raddle::allocation
