#include "raddle/allocator/workers/groups.hpp"

#include <algorithm>

#include "raddle/base/error.hpp"

namespace raddle::allocation {

const Group& Groups::add(const GroupSpec& spec, std::int32_t count) {
  names_.insert(spec.name);
  active_.insert(size());
  return groups_.emplace_back(context_, size(), spec, count);
}

void Groups::cancel(GroupId id) {
  Group& group = change(id);
  if (!group.is_cancelled()) names_.erase(group.spec().name);
  group.cancel();
}

const Group& Groups::at(GroupId group) const {
  if (group < 0 || group >= size()) throw InputError("there is no group " + std::to_string(group));
  return groups_[group];
}

Group& Groups::change(GroupId id) {
  const Group& group = at(id);
  if (active_.insert(id).second && group.is_job()) {
    idle_workers_ -= group.target();
    idle_successes_ -= std::ssize(group.succeeded());
  }
  return groups_[id];
}

Container* Groups::touched(Container* container) {
  if (container != nullptr) groups_[container->attempt().group].touch(container->attempt().index);
  return container;
}

Container* Groups::change(SiteId site, const ContainerId& container) {
  const auto found = containers_[site].find(container);
  return found == containers_[site].end() ? nullptr : touched(found->second);
}

Container* Groups::change_present(GroupId group, WorkerIndex index) {
  const Worker* worker = at(group).find(index);
  return worker == nullptr ? nullptr : touched(worker->container.get());
}

std::vector<Container*> Groups::change_in(SiteId site) {
  std::vector<Container*> all;
  for (const auto& [_, container] : containers_[site]) all.push_back(touched(container));
  return all;
}

std::vector<Container*> Groups::change_on(NodeId node) {
  std::vector<Container*> all;
  for (auto [entry, last] = containers_on_.equal_range(node); entry != last; ++entry)
    all.push_back(touched(entry->second));
  return all;
}

Container& Groups::hold(Attempt attempt, NodeId node) {
  Group& group = change(attempt.group);
  const WorkerIndex index = attempt.index;
  Container& container = group.hold(index, std::move(attempt), node);
  containers_[container.attempt().site].emplace(container.attempt().container, &container);
  containers_on_.emplace(node, &container);
  return container;
}

void Groups::drop(const Container& container) {
  containers_[container.attempt().site].erase(container.attempt().container);
  auto entry = containers_on_.lower_bound(container.node());
  while (entry->second != &container) ++entry;
  containers_on_.erase(entry);
  groups_[container.attempt().group].drop(container);
}

std::int32_t Groups::pick_port(NodeId node) {
  // Below those that Linux gives to outgoing connections, and above Hadoop's own.
  constexpr std::int32_t kFirstPort = 20000;
  constexpr std::int32_t kPorts = 12000;
  const auto [first, last] = containers_on_.equal_range(node);
  for (std::int32_t tried = 1;; ++tried) {
    const std::int32_t port = kFirstPort + static_cast<std::int32_t>(ports_given_++ % kPorts);
    const auto has_it = [&](const auto& entry) { return entry.second->attempt().port == port; };
    if (tried == kPorts || std::none_of(first, last, has_it)) return port;
  }
}

void Groups::set_idle_aside() {
  std::erase_if(active_, [&](GroupId id) {
    const Group& group = groups_[id];
    if (!group.is_idle()) return false;
    idle_workers_ += group.is_job() ? group.target() : 0;
    idle_successes_ += std::ssize(group.succeeded());
    set_aside_unsaved_.insert(id);
    return true;
  });
}

std::set<GroupId> Groups::take_unsaved() {
  set_aside_unsaved_.insert(active_.begin(), active_.end());
  return std::exchange(set_aside_unsaved_, {});
}

float Groups::progress() const {
  std::int64_t done = idle_successes_;
  std::int64_t all = idle_workers_;
  for (const GroupId id : active_) {
    done += std::ssize(groups_[id].succeeded());
    all += groups_[id].is_job() ? groups_[id].target() : 0;
  }
  return all == 0 ? 0 : static_cast<float>(static_cast<double>(done) / static_cast<double>(all));
}

}  // namespace raddle::allocation
