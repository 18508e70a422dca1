#include <algorithm>
#include <ranges>
#include <set>

#include "raddle/allocator/step.hpp"
#include "raddle/base/error.hpp"

namespace raddle::allocation {
namespace {

void require(bool holds, const std::string& what) {
  if (!holds) throw InputError("the saved state does not add up: " + what);
}

/// A group's records, as the last of each.
struct Replayed {
  SavedGroup saved;
  std::map<WorkerIndex, SavedWorker> workers;

  void add(const SavedGroup& later) {
    auto worker_of = std::move(saved.worker_of);
    if (later.blocks.empty() && !later.worker_of.empty()) worker_of = later.worker_of;
    require(later.blocks.empty() || later.blocks.size() == later.worker_of.size(),
            "blocks lack their workers");
    for (std::size_t at = 0; at < later.blocks.size(); ++at) {
      require(later.blocks[at] >= 0 && later.blocks[at] < std::ssize(worker_of),
              "an unknown block has moved");
      worker_of[later.blocks[at]] = later.worker_of[at];
    }
    saved = {later.group,          later.target, later.next_index, later.failure, {}, {},
             std::move(worker_of), {},           later.cancelled};
    for (const SavedWorker& worker : later.workers) workers[worker.index] = worker;
    for (const WorkerIndex index : later.gone) workers.erase(index);
  }
};

void check(const Demand& demand, const SavedGroup& saved,
           std::set<std::pair<SiteId, ContainerId>>& containers) {
  const std::string& name = demand.group.spec().name;
  check_count("workers", saved.target, kMaxWorkers);
  require(saved.cancelled == demand.group.is_cancelled(), name + " is cancelled in only one of the two");
  const auto is_worker = [&](WorkerIndex index) { return index >= 0 && index < saved.next_index; };
  for (const SavedWorker& worker : saved.workers) {
    require(is_worker(worker.index), name + " has a wrong worker " + std::to_string(worker.index));
    require(worker.site >= 0 && worker.site < std::ssize(demand.sessions),
            name + " has a worker on an unknown site");
    require(worker.container.empty() || (worker.attempts > 0 && !worker.host.empty() &&
                                         containers.emplace(worker.site, worker.container).second),
            name + " has a wrong or repeated container " + worker.container);
  }
  if (saved.failure || !demand.group.is_job()) return;
  require(saved.target > 0 && saved.next_index == saved.target, name + " lacks some of its workers");
  const Blocks* blocks = demand.needs.blocks();
  require(saved.worker_of.empty() || (blocks != nullptr && std::ssize(saved.worker_of) == blocks->size() &&
                                      std::ranges::all_of(saved.worker_of, is_worker)),
          name + "'s blocks do not match its workers");
}

void restore_group(State& state, GroupId id, const SavedGroup& saved) {
  Group& group = state.groups.change(id);
  Demand& demand = state.demands[id];
  demand.waiting = {};
  group.restore(saved);
  if (group.is_job() && !saved.worker_of.empty() && !saved.failure) {
    demand.shares.assign(saved.worker_of);
    demand.planned_members = group.members_version();
  }
  for (const SavedWorker& worker : saved.workers) {
    if (worker.succeeded || worker.container.empty()) continue;
    hold(state, id, worker.index, state.nodes.assume(worker.site, worker.host),
         {.container = worker.container, .size = worker.granted});
    group.adopt(worker);
  }
}

}  // namespace

Records take_changes(State& state, bool all) {
  Records records;
  auto groups = state.groups.take_unsaved();
  for (GroupId id = 0; all && id < state.groups.size(); ++id) groups.insert(id);
  for (const GroupId id : groups) {
    SavedGroup saved;
    const bool has_changed = state.groups.take_changes(id, all, saved);
    if (state.groups.at(id).is_job()) state.demands[id].shares.take_changes(all, saved);
    if (has_changed || !saved.worker_of.empty()) records.groups.push_back(std::move(saved));
  }
  for (Session& session : state.sessions) {
    if (auto saved = session.take_changes(all)) records.sites.push_back(std::move(*saved));
  }
  return records;
}

void restore(State& state, const std::vector<Records>& log, bool resubmit) {
  std::map<GroupId, Replayed> groups;
  std::map<SiteId, SavedSite> sites;
  for (const Records& records : log) {
    for (const SavedGroup& group : records.groups) groups[group.group].add(group);
    for (const SavedSite& site : records.sites) sites[site.site] = site;
  }
  const auto has_just = [](const auto& saved, std::int32_t count) {
    return std::ranges::equal(std::views::keys(saved), std::views::iota(0, count));
  };
  require(
      has_just(groups, state.groups.size()) && has_just(sites, static_cast<SiteId>(state.sessions.size())),
      "it has other groups or sites");
  for (const auto& [_, site] : sites) {
    require(site.next_ask > 0 && site.next_ask < std::int64_t{1} << 46,
            "its next request id is out of range");
    require(std::ranges::none_of(site.asks, [](const Ask& ask) { return ask.rows.empty(); }),
            "an ask has no rows");
  }
  std::set<std::pair<SiteId, ContainerId>> containers;
  for (auto& [id, group] : groups) {
    for (auto& [_, worker] : group.workers) group.saved.workers.push_back(std::move(worker));
    check(state.demands[id], group.saved, containers);
  }

  for (const auto& [id, site] : sites) state.sessions[id].restore(site, resubmit);
  for (const auto& [id, group] : groups) restore_group(state, id, group.saved);
}

}  // namespace raddle::allocation
