#include <algorithm>
#include <map>
#include <utility>

#include "raddle/allocator/demand/rules.hpp"
#include "raddle/base/error.hpp"
#include "raddle/constraint/hadoop.hpp"

namespace raddle::allocation {
namespace {

/// Retries that avoid only their own hosts have a cohort for each, so each names only a few of the others.
constexpr std::size_t kHostsForOwnRetry = 32;

/// What one partition of one site has for a cohort.
struct Prospect {
  std::vector<Row> hosts;
  std::vector<Row> racks;
  bool must_name_hosts = false;
  Outlet outlet;
};

/// How many of a cohort's workers would go to each node and rack.
struct Wishes {
  std::vector<std::int32_t> by_node;
  std::vector<std::int32_t> by_rack;
};

/// Works out one group's demand.
class Shaper {
 public:
  Shaper(const Demand& demand, const Openings& openings)
      : demand_(demand), cluster_(demand.cluster()), openings_(openings), wanted_(demand.sessions.size()) {}

  std::vector<Wanted> shape() && {
    shape_planned();
    for (const auto& [cohort, workers] : demand_.waiting.cohorts()) shape_cohort(cohort, workers);
    return std::move(wanted_);
  }

 private:
  [[nodiscard]] Destination destination_of(const Cohort& cohort, NodeId node) const {
    const SiteId site = cluster_.site_of(node);
    const std::string& label = cluster_.node(node).label;
    const bool is_plain = demand_.is_server_side() || cluster_.sites()[site].is_borrowed(label, named_);
    return {cohort, site, is_plain ? "" : label};
  }

  /// `place` is only a wish, so it is left out where YARN cannot be told of it. Grants are judged all the
  /// same.
  [[nodiscard]] Constraint for_server(std::int32_t stage, const Constraint& place) const {
    const Constraint& demanded = demand_.needs.judging().stages[stage].constraint;
    try {
      return lower_for_hadoop(all_of({demanded, place}), cluster_, demand_.group.spec().name);
    } catch (const InputError&) {
      return lower_for_hadoop(demanded, cluster_, demand_.group.spec().name);
    }
  }

  void shape_planned() {
    for (const auto& [node, workers] : demand_.waiting.planned()) {
      Destination destination = destination_of({.rung = Rung::kPlanned}, node);
      const auto count = static_cast<std::int32_t>(workers.size());
      if (demand_.is_server_side()) {
        destination.host = node;
        const auto stage = demand_.waiting.at(*workers.begin()).cohort.value().stage;
        wanted_[destination.site][destination] = {
            .total = count, .server_constraint = for_server(stage, on_hosts({cluster_.node(node).host}))};
      } else {
        Shape& shape = wanted_[destination.site][destination];
        shape.form = Shape::Form::kExact;
        shape.hosts.push_back({node, count});
        shape.total += count;
      }
    }
  }

  std::optional<Wishes> wishes_of(const Cohort& cohort, const std::set<WorkerIndex>& workers) {
    if (cohort.rung == Rung::kAnywhere) return std::nullopt;
    Wishes wishes{std::vector<std::int32_t>(cluster_.size()),
                  std::vector<std::int32_t>(cluster_.rack_count())};
    for (const WorkerIndex index : workers) {
      const Nearby& nearby = nearby_of(demand_, index, cohort, openings_);
      for (const NodeId node : nearby.hosts) ++wishes.by_node[node];
      for (const RackId rack : nearby.racks) ++wishes.by_rack[rack];
    }
    if (std::holds_alternative<HostCounts>(
            demand_.needs.near())) {  // Any host with tasks is as good for any worker.
      const auto& tasks = demand_.needs.tasks_on();
      for (NodeId node = 0; node < cluster_.size(); ++node) wishes.by_node[node] += tasks[node] > 0 ? 1 : 0;
    }
    if (const ReplicaIndex* replicas = demand_.needs.replicas()) limit_to_blocks(wishes, *replicas, workers);
    return wishes;
  }

  /// Workers trade blocks when they are granted, so a host is worth only as many as its blocks would keep
  /// busy.
  void limit_to_blocks(Wishes& wishes, const ReplicaIndex& replicas,
                       const std::set<WorkerIndex>& workers) const {
    std::vector<std::int32_t> blocks_on(cluster_.size());
    std::int32_t share = 1;
    for (const WorkerIndex index : workers) {
      const auto blocks = demand_.shares.of(index);
      share = std::max(share, static_cast<std::int32_t>(blocks.size()));
      for (const BlockId block : blocks) {
        for (const NodeId node : replicas.nodes_of(block)) ++blocks_on[node];
      }
    }
    for (NodeId node = 0; node < cluster_.size(); ++node)
      wishes.by_node[node] = std::min(wishes.by_node[node], (blocks_on[node] + share - 1) / share);
  }

  /// Goes over the nodes once, and sorts what the cohort may use by destination.
  std::map<Destination, Prospect> prospects_for(const Cohort& cohort, std::int32_t waiting,
                                                const std::optional<Wishes>& wishes) {
    const bool capped =
        demand_.needs.evaluator(cohort.stage).depends_on_own_tag() || demand_.needs.is_arranged();
    std::map<Destination, Prospect> prospects;
    Prospect* prospect = nullptr;
    NodeId previous = kNoNode;
    for (NodeId node = 0; node < cluster_.size(); ++node) {
      if (!openings_.is_grantable(node)) continue;
      if (previous == kNoNode || cluster_.site_of(node) != cluster_.site_of(previous) ||
          cluster_.node(node).label != cluster_.node(previous).label) {
        prospect = &prospects[destination_of(cohort, node)];
      }
      previous = node;
      const RackId rack = cluster_.rack_of(node);
      if (!openings_.is_eligible(node, cohort.stage) || demand_.avoids(cohort, node)) {
        prospect->must_name_hosts = true;
        continue;
      }
      std::int32_t count =
          wishes ? std::min(waiting, wishes->by_node[node] + wishes->by_rack[rack]) : waiting;
      if (capped) count = std::min(count, openings_.room_on(node, cohort.stage));
      if (count > 0) prospect->hosts.push_back({node, count});
    }
    std::erase_if(prospects, [](const auto& entry) { return entry.second.hosts.empty(); });
    for (auto& [destination, each] : prospects) {
      // Even a whole rack is asked for by its hosts: YARN never grants a relaxed rack under a strict total.
      each.must_name_hosts = each.must_name_hosts || capped || demand_.must_name_hosts || wishes;
      if (!cohort.avoided.empty() && each.must_name_hosts) keep_a_few(each.hosts, cohort.avoided.front());
      measure(destination, waiting, each);
    }
    return prospects;
  }

  /// Keeps free hosts, from `start` on, so that different cohorts name different ones.
  void keep_a_few(std::vector<Row>& hosts, NodeId start) const {
    if (hosts.size() <= kHostsForOwnRetry) return;
    std::ranges::rotate(hosts, std::ranges::lower_bound(hosts, start, {}, &Row::place));
    std::ranges::stable_partition(hosts, [&](const Row& row) { return openings_.free(row.place) > 0; });
    hosts.resize(kHostsForOwnRetry);
    std::ranges::sort(hosts, {}, &Row::place);
  }

  /// Works out the prospect's rack rows, its room and its free space.
  void measure(const Destination& destination, std::int32_t waiting, Prospect& prospect) const {
    prospect.racks = racks_above(prospect.hosts, waiting, cluster_);
    Freedom freedom{.caps = openings_.caps(destination.cohort.stage)};
    if (!freedom.caps.empty()) {
      freedom.on_node.resize(cluster_.size());
      for (const Row& host : prospect.hosts) freedom.on_node[host.place] = host.count;
      const auto in_rack = freedom.room_by(Domains(cluster_, Scope("rack")));
      for (Row& rack : prospect.racks)
        rack.count = static_cast<std::int32_t>(std::clamp<std::int64_t>(in_rack[rack.place], 1, rack.count));
    }
    for (const Row& rack : prospect.racks) prospect.outlet.room += rack.count;
    if (!freedom.caps.empty())
      prospect.outlet.room = std::clamp<std::int64_t>(freedom.room(), 1, prospect.outlet.room);
    const Session& session = demand_.sessions[destination.site];
    for (const Row& host : prospect.hosts) {
      const auto free = openings_.free(host.place);
      prospect.outlet.free += host.count < waiting ? std::min(free, host.count) : free;
    }
    if (destination.label.empty())
      prospect.outlet.free = std::min(prospect.outlet.free, headroom_slots(demand_, destination.site));
    if (session.is_stalled()) prospect.outlet.free = 0;
    prospect.outlet.owed = demand_.owed(&destination);
    prospect.outlet.weight = session.spec().weight;
  }

  void shape_cohort(const Cohort& cohort, const std::set<WorkerIndex>& workers) {
    const auto waiting = static_cast<std::int32_t>(workers.size());
    auto prospects = prospects_for(cohort, waiting, wishes_of(cohort, workers));
    if (prospects.empty() && cohort.rung == Rung::kAnywhere) prospects = prospect_of_an_empty_site(cohort);
    std::vector<Outlet> outlets;
    for (const auto& [_, prospect] : prospects) outlets.push_back(prospect.outlet);
    const auto shares = share_out(waiting, outlets);
    auto share = shares.begin();
    for (auto& [destination, prospect] : prospects) {
      if (const auto total = *share++; total > 0)
        wanted_[destination.site][destination] = shape_of(destination, std::move(prospect), total);
    }
  }

  /// A cluster that grows on demand may have no node to name until it is asked for something.
  [[nodiscard]] std::map<Destination, Prospect> prospect_of_an_empty_site(const Cohort& cohort) const {
    std::map<Destination, Prospect> prospects;
    if (demand_.obstacle != Obstacle::kNone) return prospects;
    std::vector<bool> has_nodes(demand_.sessions.size());
    for (NodeId node = 0; node < cluster_.size(); ++node) {
      if (cluster_.state(node) == NodeState::kRunning) has_nodes[cluster_.site_of(node)] = true;
    }
    for (SiteId site = 0; site < std::ssize(demand_.sessions); ++site) {
      if (has_nodes[site] || !demand_.sessions[site].is_open() ||
          !cluster_.sites()[site].admits(demand_.group.spec().size))
        continue;
      const Destination destination{cohort, site};
      prospects[destination].outlet = {.room = kUnlimited,
                                       .owed = demand_.owed(&destination),
                                       .weight = demand_.sessions[site].spec().weight};
    }
    return prospects;
  }

  Shape shape_of(const Destination& destination, Prospect prospect, std::int32_t total) {
    if (demand_.is_server_side()) {
      std::vector<std::string> racks;
      for (const Row& rack : prospect.racks) racks.push_back(cluster_.rack_name(rack.place));
      const Constraint place =
          destination.cohort.rung == Rung::kNearby ? on_racks(std::move(racks)) : Constraint{};
      return {.total = total, .server_constraint = for_server(destination.cohort.stage, place)};
    }
    if (prospect.must_name_hosts)
      return {Shape::Form::kListed, total, std::move(prospect.hosts), std::move(prospect.racks)};
    Shape shape{.total = total};
    const auto fresh = total - demand_.owed(&destination);
    if (demand_.policy().strategy == Strategy::kSpark && fresh > 0) prefer_as_spark(shape, prospect, fresh);
    return shape;
  }

  /// The rows that Hadoop's client makes of Spark's requests: each names many hosts, and all are relaxed.
  void prefer_as_spark(Shape& shape, const Prospect& prospect, std::int32_t containers) {
    const RatioRequests requests = spark_requests(demand_, containers);
    std::map<RackId, std::int32_t> racks;
    for (const Row& host : prospect.hosts) {
      const auto count = requests.listed_in[host.place];
      if (count == 0) continue;
      shape.hosts.push_back({host.place, count});
      auto& in_rack = racks[cluster_.rack_of(host.place)];
      in_rack = std::max(in_rack, count);
    }
    for (const auto& [rack, count] : racks) shape.racks.push_back({rack, count});
  }

  const Demand& demand_;
  const Cluster& cluster_;
  const Openings& openings_;
  std::set<std::string> named_ = labels_named(demand_.group.spec().constraint);
  std::vector<Wanted> wanted_;
};

}  // namespace

std::vector<Wanted> shape_asks(const Demand& demand, const Openings& openings) {
  return Shaper(demand, openings).shape();
}

}  // namespace raddle::allocation
