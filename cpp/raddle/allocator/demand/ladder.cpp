#include <algorithm>
#include <map>

#include "raddle/allocator/demand/rules.hpp"
#include "raddle/base/error.hpp"
#include "raddle/base/random.hpp"

namespace raddle::allocation {
namespace {

constexpr std::size_t kNearbyHosts = 3;
constexpr std::size_t kNearbyRacks = 2;

/// Each cohort costs a pass over the nodes. Once this many hosts have failed, the hosts are not the cause.
constexpr std::size_t kMostCohorts = 16;

/// Nodes that look free and are not granted in this time are out of the queue's reach.
constexpr Duration kAvoidFreelyFor = std::chrono::seconds(30);

/// A node or a rack, and how much it is wished for.
using Vote = std::pair<std::int32_t, std::int64_t>;

/// The distinct places in `votes`, the most wished for first. Each worker breaks ties its own way, or all
/// would wish for the same few.
std::vector<std::int32_t> by_popularity(std::vector<Vote> votes, WorkerIndex worker) {
  struct Tally {
    std::int64_t negated_votes;
    std::uint64_t lot;
    std::int32_t place;
  };
  std::ranges::sort(votes);
  std::vector<Tally> tallies;
  for (const auto& [place, weight] : votes) {
    if (tallies.empty() || tallies.back().place != place)
      tallies.push_back({0, Random(static_cast<std::uint64_t>(worker * kMaxNodes + place)).next(), place});
    tallies.back().negated_votes -= weight;
  }
  std::ranges::sort(tallies, {},
                    [](const Tally& tally) { return std::pair(tally.negated_votes, tally.lot); });
  std::vector<std::int32_t> places;
  for (const Tally& tally : tallies) places.push_back(tally.place);
  return places;
}

bool may_go_to(const Demand& demand, const Cohort& cohort, const Openings& openings, NodeId node) {
  return openings.is_eligible(node, cohort.stage) && !demand.avoids(cohort, node);
}

/// The hosts of the worker's data that it may go to, best first.
std::vector<NodeId> data_hosts(const Demand& demand, WorkerIndex worker, const Cohort& cohort,
                               const Openings& openings) {
  std::vector<Vote> votes;
  if (const ReplicaIndex* replicas = demand.needs.replicas()) {
    for (const BlockId block : demand.shares.of(worker)) {
      for (const NodeId node : replicas->nodes_of(block))
        votes.emplace_back(node, replicas->pull_of(block, node));
    }
  } else if (const NodeId host = demand.waiting.at(worker).host; demand.has_data_on(host, worker)) {
    votes.emplace_back(host, 1);
  }
  std::erase_if(votes, [&](const Vote& vote) {
    const NodeId node = vote.first;
    return !may_go_to(demand, cohort, openings, node) || !openings.is_worth_waiting_for(node);
  });
  auto hosts = by_popularity(std::move(votes), worker);
  std::ranges::stable_partition(hosts, [&](NodeId node) { return openings.free(node) > 0; });
  return hosts;
}

/// The racks of the worker's data in which it may go somewhere, best first.
std::vector<RackId> data_racks(const Demand& demand, WorkerIndex worker, const Cohort& cohort,
                               const Openings& openings) {
  std::vector<Vote> votes;
  if (const ReplicaIndex* replicas = demand.needs.replicas()) {
    for (const BlockId block : demand.shares.of(worker))
      replicas->for_each_rack(block,
                              [&](RackId rack) { votes.emplace_back(rack, replicas->pull_of(block)); });
  } else if (const NodeId host = demand.waiting.at(worker).host; demand.has_data_on(host, worker)) {
    votes.emplace_back(demand.cluster().rack_of(host), 1);
  }
  std::vector<RackId> racks;
  for (const RackId rack : by_popularity(std::move(votes), worker)) {
    if (racks.size() == kNearbyRacks) break;
    if (openings.has_eligible(rack, cohort.stage)) racks.push_back(rack);
  }
  return racks;
}

/// One round of filing.
class Ladder {
 public:
  Ladder(Demand& demand, Openings& openings)
      : demand_(demand), openings_(openings), policy_(demand.policy()), now_(demand.context.now) {}

  void file(WorkerIndex worker) {
    Wait& wait = demand_.waiting.unfile(worker);
    Cohort cohort;
    const Time next_stage_at = reach_stage(wait, cohort);
    avoid_failures(worker, wait, cohort);

    // A worker starts on the ladder when its planned host opens, which may take a fallback or a spread's
    // growing.
    const auto last_stage = demand_.needs.last_stage();
    const bool is_early =
        !wait.rung && wait.host != kNoNode && !openings_.is_eligible(wait.host, cohort.stage) &&
        (openings_.is_eligible(wait.host, last_stage) || openings_.is_held_back(wait.host, last_stage));
    const bool has_blocks = !demand_.shares.of(worker).empty();
    const bool has_preference =
        policy_.strategy == Strategy::kPlan && !is_early && (has_blocks || wait.host != kNoNode);
    if (has_preference && !wait.rung) {
      wait.rung = Rung::kPlanned;
      // Only the next heartbeat can bring a grant, and a wish to be spread is not worth asking twice.
      const bool only_spreads = !has_blocks && !demand_.has_data_on(wait.host, worker);
      const Duration least = only_spreads ? 2 * policy_.heartbeat : Duration::zero();
      wait.rung_until = after(now_, std::max(policy_.locality_wait, least));
    }
    while (wait.rung_until <= now_) {
      climb(wait, wait.rung_until);
      if (wait.rung == Rung::kNearby && wait.host != kNoNode)
        to_list_.insert(demand_.cluster().site_of(wait.host));
    }
    if (has_preference && wait.rung == Rung::kPlanned) {
      if (reserve_host(worker, wait, cohort)) {
        cohort = {.rung = Rung::kPlanned, .stage = cohort.stage};
      } else {
        climb(wait, now_);
      }
    }
    if (has_preference && wait.rung == Rung::kNearby) {
      wait.nearby.reset();
      const Nearby& nearby = nearby_of(demand_, worker, cohort, openings_);
      if ((nearby.hosts.empty() && nearby.racks.empty()) || !demand_.needs.can_name("rack")) {
        climb(wait, now_);
      } else {
        cohort.rung = Rung::kNearby;
      }
    }
    const auto& cohorts = demand_.waiting.cohorts();
    if (cohorts.size() >= kMostCohorts && !cohorts.contains(cohort)) cohort.avoided.clear();
    demand_.waiting.file(worker, cohort, std::min(next_stage_at, wait.rung_until));
  }

  /// Moves the wait to the next wider rung, whose time starts at `from`.
  void climb(Wait& wait, Time from) const {
    wait.rung = wait.rung == Rung::kPlanned ? Rung::kNearby : Rung::kAnywhere;
    wait.rung_until = wait.rung == Rung::kAnywhere ? kNever : after(from, policy_.locality_wait);
  }

  [[nodiscard]] const std::set<SiteId>& sites_to_list() const { return to_list_; }

 private:
  struct Places {
    NodeSet nodes;
    std::int32_t count;
    std::int32_t unsuspected;
  };
  struct Options {
    Places free;
    Places eligible;
  };

  /// Sets the stage of the constraint that the worker has reached. Returns when it reaches the next.
  Time reach_stage(const Wait& wait, Cohort& cohort) const {
    const Time since = waits_since(demand_, wait);
    for (cohort.stage = demand_.mooring.first_stage; cohort.stage < demand_.needs.last_stage();
         ++cohort.stage) {
      Duration delay = demand_.needs.judging().stages[cohort.stage + 1].after;
      // A fallback with no wait opens at once only if the preferred nodes have no room. A plan has seen to
      // that.
      if (delay == Duration::zero() && wait.host == kNoNode && openings_.has_free(cohort.stage))
        delay = policy_.locality_wait;
      if (const Time next = after(since, delay); next > now_) return next;
    }
    return kNever;
  }

  /// Returns false if no host is left for the first rung.
  bool reserve_host(WorkerIndex worker, Wait& wait, const Cohort& cohort) {
    if (!demand_.needs.can_name("host")) return false;
    const bool is_open = wait.host != kNoNode && may_go_to(demand_, cohort, openings_, wait.host);
    if (!is_open || !demand_.has_data_on(wait.host, worker)) {
      auto hosts = data_hosts(demand_, worker, cohort, openings_);
      if (is_open && demand_.needs.has_preferences()) keep_as_liked(hosts, wait.host);
      if (hosts.empty() && !is_open) return false;
      if (!hosts.empty()) wait.host = hosts.front();
    }
    wait.had_room = openings_.free(wait.host) > 0;
    openings_.reserve(wait.host);
    return true;
  }

  /// A preference comes before the data. So a worker gives up a planned host that meets one only for its
  /// like.
  void keep_as_liked(std::vector<NodeId>& hosts, NodeId planned) const {
    const auto liking = demand_.needs.liking_of(planned, openings_.tags());
    std::erase_if(hosts, [&](NodeId node) {
      return !liking.empty() &&
             (openings_.free(node) == 0 || demand_.needs.liking_of(node, openings_.tags()) != liking);
    });
  }

  /// Decides how far a retry stays away from failures, by what else there is for it.
  void avoid_failures(WorkerIndex worker, const Wait& wait, Cohort& cohort) {
    if (!demand_.waiting.retries().contains(worker) || demand_.is_server_side() ||
        !policy_.health.exclude_on_failure)
      return;
    const TrackRecord& record = demand_.worker(worker).record;
    const bool is_careful = demand_.group.failures().must_be_careful(record);
    // The other nodes may never come within the queue's reach, so even care ends when an exclusion would.
    const Duration patience =
        is_careful ? std::max(policy_.health.exclude_for, kAvoidFreelyFor) : kAvoidFreelyFor;
    if (record.failed_on.empty() || now_ - wait.since >= patience) return;
    const Options& options = options_at(cohort.stage);
    const Places& places = is_careful ? options.eligible : options.free;
    std::set<NodeId> own;
    for (const auto& [_, node] : record.failed_on) own.insert(node);

    // All retries can share one ask if they avoid the same nodes, so that is tried first.
    if (places.unsuspected > 0 &&
        std::ranges::all_of(own, [&](NodeId node) { return demand_.suspects.contains(node); })) {
      cohort.avoids_suspects = true;
    } else if (places.count >
               std::ranges::count_if(own, [&](NodeId node) { return places.nodes.contains(node); })) {
      cohort.avoided.assign(own.begin(), own.end());
    }
  }

  const Options& options_at(std::int32_t stage) {
    if (const auto known = options_.find(stage); known != options_.end()) return known->second;
    const auto places = [&](const NodeSet& nodes) {
      return Places{nodes, nodes.count(), (nodes - demand_.suspects).count()};
    };
    const auto free = NodeSet::where(demand_.cluster().size(), [&](NodeId node) {
      return openings_.free(node) > 0 && openings_.is_eligible(node, stage);
    });
    return options_.emplace(stage, Options{places(free), places(free | openings_.eligible_when_empty(stage))})
        .first->second;
  }

  Demand& demand_;
  Openings& openings_;
  const Policy& policy_;
  Time now_;
  std::map<std::int32_t, Options> options_;
  std::set<SiteId> to_list_;
};

}  // namespace

std::set<SiteId> file_workers(Demand& demand, Openings& openings) {
  WaitList& waiting = demand.waiting;
  // The planned hosts that are still allowed are reserved again. Retries choose afresh what to avoid.
  std::vector<WorkerIndex> workers;
  std::vector<WorkerIndex> crowded_out;
  for (const auto& [node, planned] : waiting.planned()) {
    auto room = openings.unreserved(node);
    for (const WorkerIndex worker : planned) {
      const Wait& wait = waiting.at(worker);
      if (wait.had_room && room-- <= 0) {
        crowded_out.push_back(worker);
      } else if (openings.is_eligible(node, wait.cohort.value().stage)) {
        openings.reserve(node);
      } else {
        workers.push_back(worker);
      }
    }
  }
  std::ranges::copy_if(waiting.retries(), std::back_inserter(workers),
                       [&](WorkerIndex worker) { return waiting.is_off_plan(worker); });
  if (demand.needs.is_arranged()) {  // The hosts that were held back may be open now.
    for (const auto& [worker, wait] : waiting.all()) {
      if (!wait.rung && wait.host != kNoNode) workers.push_back(worker);
    }
  }
  for (const WorkerIndex worker : workers) waiting.unfile(worker);
  Ladder ladder(demand, openings);
  for (const WorkerIndex worker : crowded_out) ladder.climb(waiting.unfile(worker), demand.context.now);

  // Workers that the plan has given a host take it before the others look for one, those with data there
  // first.
  std::array<std::vector<WorkerIndex>, 3> turns;
  for (const WorkerIndex worker : waiting.unfiled()) {
    const NodeId host = waiting.at(worker).host;
    turns.at(host == kNoNode ? 2 : static_cast<int>(!demand.has_data_on(host, worker))).push_back(worker);
  }
  for (const auto& turn : turns) {
    for (const WorkerIndex worker : turn) ladder.file(worker);
  }
  return ladder.sites_to_list();
}

Time waits_since(const Demand& demand, const Wait& wait) {
  if (demand.group.gang()) return std::min(demand.mooring.gathers_since, wait.since);
  return demand.needs.has_same() ? demand.waiting.since() : wait.since;
}

const Nearby& nearby_of(const Demand& demand, WorkerIndex worker, const Cohort& cohort,
                        const Openings& openings) {
  const Wait& wait = demand.waiting.at(worker);
  // The planned host has not come, so however free it looks, it may be dead.
  const auto is_promising = [&](NodeId node) { return node != wait.host && openings.free(node) > 0; };
  // A choice of hosts alone lapses when other workers have filled them, or traded away the blocks there.
  const auto still_suits = [&](NodeId node) {
    return is_promising(node) && demand.has_data_on(node, worker);
  };
  if (wait.nearby && wait.nearby->listing == demand.nodes.listing_version() &&
      (!wait.nearby->racks.empty() || std::ranges::any_of(wait.nearby->hosts, still_suits)))
    return *wait.nearby;
  auto hosts = data_hosts(demand, worker, cohort, openings);
  std::ranges::stable_partition(hosts, is_promising);
  hosts.resize(std::min(hosts.size(), kNearbyHosts));
  // A manager grants whichever node of a rack calls in first, so a rack would crowd out a free host.
  const bool has_free_host = !hosts.empty() && is_promising(hosts.front()) && !demand.is_server_side();
  auto racks = has_free_host ? std::vector<RackId>() : data_racks(demand, worker, cohort, openings);
  wait.nearby = std::make_unique<Nearby>(std::move(hosts), std::move(racks), demand.nodes.listing_version());
  return *wait.nearby;
}

}  // namespace raddle::allocation
