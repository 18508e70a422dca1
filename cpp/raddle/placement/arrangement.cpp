#include "raddle/placement/arrangement.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "raddle/constraint/group_terms.hpp"
#include "raddle/placement/filling.hpp"
#include "raddle/placement/group_tests.hpp"

namespace raddle {
namespace {

/// A spread may leave a region less room than it seemed to have. No more regions than this are tried for
/// that.
constexpr std::size_t kMostRegionsLevelled = 64;

/// How many fewer workers are tried one by one, before the search goes by halves.
constexpr std::int32_t kSingleStepsDown = 8;

/// Nodes share a domain if they do in every scope.
Domains regions_of(const Cluster& cluster, const std::set<Scope>& scopes) {
  Domains regions(std::vector<DomainId>(cluster.size()), 1);
  for (const Scope& scope : scopes) regions = Domains::crossing(regions, Domains(cluster, scope));
  return regions;
}

/// The domains of one spread, as vessels that fill from the bottom.
class Basin {
 public:
  Basin(SharedDomains domains, const NodeSet& over, const Freedom& freedom, const TagColumn& group)
      : domains_(std::move(domains)) {
    const auto counts = group.by_domain(domains_);
    counts_.assign(counts.begin(), counts.end());
    const auto room = freedom.room_by(*domains_);
    counted_ = domains_with(over, *domains_);
    if (counted_.empty()) return;
    std::int64_t brim = kUnlimited;
    for (const DomainId domain : counted_) brim = std::min(brim, counts_[domain] + room[domain]);
    brim_ = static_cast<std::int32_t>(std::min(brim, kMaxWorkers));
    most_ = lacking(brim_) + std::ranges::count_if(counted_, [&](DomainId domain) {
              return counts_[domain] <= brim_ && counts_[domain] + room[domain] > brim_;
            });
  }

  /// At most this many more workers leave it even.
  [[nodiscard]] std::int64_t most() const { return most_; }

  [[nodiscard]] Level level_for(std::int32_t workers) const {
    std::int32_t level = 0;
    for (std::int32_t highest = brim_; level < highest;) {
      const auto middle = std::midpoint(highest, level);
      if (lacking(middle) <= workers) {
        level = middle;
      } else {
        highest = middle - 1;
      }
    }
    std::int64_t above = workers - lacking(level);
    for (const auto count : counts_) above += std::max(0, count - level);
    return {domains_, level, above, lacking(level) == 0};
  }

 private:
  [[nodiscard]] std::int64_t lacking(std::int32_t level) const {
    std::int64_t workers = 0;
    for (const DomainId domain : counted_) workers += std::max(0, level - counts_[domain]);
    return workers;
  }

  SharedDomains domains_;
  std::vector<std::int32_t> counts_;  // By domain.
  std::vector<DomainId> counted_;     // Those that have an allowed node.
  std::int32_t brim_ = 0;             // The highest level that all of those can reach.
  std::int64_t most_ = 0;
};

/// Gives the arrangement its own levels, for as many of its `workers` as can be placed evenly.
void set_levels(Arrangement& arrangement, Progress& progress, Effort& effort) {
  if (arrangement.spread.empty()) return;
  const Cluster& cluster = progress.cluster();
  const PlanRequest& request = progress.request();
  const CompiledStage stage(arrangement.constraint, cluster, request.tag);
  const Freedom unlevelled = arrangement.narrow(progress.freedom(stage), progress.group());
  NodeSet over = nodes_to_spread_over(cluster, arrangement.stage, request.tag, progress.tags(),
                                      usable_nodes(cluster, request.size, request.ruled_out));
  if (arrangement.region) over &= *arrangement.region;

  std::vector<Basin> basins;
  std::int64_t most = std::min(arrangement.workers, unlevelled.workers);
  for (const Scope& scope : arrangement.spread) {
    basins.emplace_back(std::make_shared<const Domains>(cluster, scope), over, unlevelled, progress.group());
    most = std::min(most, basins.back().most());
  }

  const auto fits = [&](std::int32_t workers) {
    Freedom freedom = unlevelled;
    freedom.workers = workers;
    for (const Basin& basin : basins) freedom.limit(basin.level_for(workers).cap_for(progress.group()));
    if (freedom.room() < workers) return false;
    Draft draft = progress.draft(freedom, stage, effort);
    spread_without_data(draft, effort);
    make_room(draft, workers, effort);
    const bool is_full = draft.remaining() == 0;
    if (is_full) {
      arrangement.proof.clear();
      for (const NodeId node : draft.candidates())
        arrangement.proof.insert(arrangement.proof.end(), draft.added_on(node), node);
    }
    draft.clear();
    return is_full;
  };
  auto workers = static_cast<std::int32_t>(most);
  if (basins.size() > 1 || !unlevelled.caps.empty() || stage.attracts()) {
    workers = 0;
    for (auto highest = static_cast<std::int32_t>(most); workers < highest;) {
      const auto tried = most - highest < kSingleStepsDown ? highest : std::midpoint(highest, workers);
      if (fits(tried)) {
        workers = tried;
      } else {
        highest = tried - 1;
      }
    }
  }
  arrangement.workers = workers;
  for (const Basin& basin : basins) arrangement.levels.push_back(basin.level_for(workers));
}

/// By region, what its workers could read on their nodes: no more than it holds, nor than its best nodes do.
std::vector<std::int64_t> data_by_region(const Progress& progress, const Domains& regions,
                                         const Freedom& freedom) {
  const PlanRequest& request = progress.request();
  std::vector<std::vector<NodeId>> nodes_in(regions.size());
  for (NodeId node = 0; node < regions.node_count(); ++node) {
    if (freedom.on_node[node] > 0) nodes_in[regions.of(node)].push_back(node);
  }
  const ReplicaIndex* locality = request.locality;
  const auto tasks_on = request.leaning.tasks_on;
  std::vector<std::int64_t> data(regions.size());
  if (locality == nullptr) {
    for (DomainId region = 0; region < regions.size() && !tasks_on.empty(); ++region) {
      for (const NodeId node : nodes_in[region]) data[region] += tasks_on[node];
    }
    return data;
  }

  const std::int64_t share = (locality->total_pull() + request.count - 1) / std::max(1, request.count);
  std::vector<DomainId> last_seen_in(locality->block_count(), -1);
  std::vector<std::int64_t> offers;
  for (DomainId region = 0; region < regions.size(); ++region) {
    std::int64_t held = 0;
    offers.clear();
    for (const NodeId node : nodes_in[region]) {
      std::int64_t rest = 0;
      for (const BlockId block : locality->blocks_on(node)) {
        if (std::exchange(last_seen_in[block], region) != region) held += locality->pull_of(block);
        rest += locality->pull_of(block, node);
      }
      for (auto workers = freedom.on_node[node]; workers > 0 && rest > 0; --workers, rest -= share)
        offers.push_back(std::min(rest, share));
    }
    const auto taken = offers.begin() + std::min<std::ptrdiff_t>(freedom.workers, std::ssize(offers));
    std::ranges::nth_element(offers, taken, std::greater());
    data[region] = std::min(held, std::reduce(offers.begin(), taken));
  }
  return data;
}

/// By region, how many workers could meet the wish. One that has a `same` is met in one of its own regions.
std::vector<std::int64_t> wished_by_region(const Progress& progress, const Domains& regions,
                                           const Constraint& wish, const Arrangement& outer) {
  const Cluster& cluster = progress.cluster();
  std::vector<std::int64_t> wished(regions.size());
  for (const Alternative& alternative : alternatives_of(wish)) {
    const CompiledStage stage(alternative.constraint, cluster, progress.request().tag);
    const Domains parts = Domains::crossing(regions_of(cluster, alternative.same), regions);
    const auto room = outer.narrow(progress.freedom(stage), progress.group()).room_by(parts);
    for (NodeId node = 0; node < cluster.size(); ++node) {
      auto& most = wished[regions.of(node)];
      most = std::max(most, std::min<std::int64_t>(room[parts.of(node)], progress.remaining()));
    }
  }
  return wished;
}

bool is_better(const Arrangement& left, const Arrangement& right) {
  return std::tie(left.could_hold_all, left.workers, left.standing, left.wished, left.data, right.free) >
         std::tie(right.could_hold_all, right.workers, right.standing, right.wished, right.data, left.free);
}

/// Adds the alternative's best regions to `found`, without their own levels.
void add_regions(const Progress& progress, const Alternative& alternative, Arrangement within,
                 std::span<const Constraint> wishes, std::size_t most, bool has_rivals,
                 std::vector<Arrangement>& found) {
  const Cluster& cluster = progress.cluster();
  const Leaning& leaning = progress.request().leaning;
  if (!alternative.same.empty()) {
    const auto shared = nodes_sharing(cluster, alternative.same, progress.group());
    if (!shared) return;
    within.region = within.region ? *within.region & *shared : *shared;
  }
  const CompiledStage stage(alternative.constraint, cluster, progress.request().tag);
  const Room room = progress.room(stage);
  const Freedom freedom = within.narrow(progress.freedom(stage, room.free), progress.group());
  const Domains regions = regions_of(cluster, alternative.same);

  // Until the best are known, a choice has only what it is ranked by.
  std::vector<Arrangement> choices(regions.size());
  std::vector<DomainId> order;
  for (NodeId node = 0; node < cluster.size(); ++node) {
    if (within.region && !within.region->contains(node)) continue;
    Arrangement& choice = choices[regions.of(node)];
    if (room.capacity[node] > 0 || alternative.same.empty()) order.push_back(regions.of(node));
    choice.free += room.free[node];
    if (alternative.same.empty()) continue;
    if (node == leaning.anchor && choice.standing == 0) choice.standing = 1;
    if (leaning.passed_over.contains(node)) choice.standing = -1;
  }
  std::ranges::sort(order);
  order.erase(std::ranges::unique(order).begin(), order.end());

  const auto fitting = freedom.room_by(regions);
  for (const DomainId region : order)
    choices[region].workers =
        static_cast<std::int32_t>(std::min<std::int64_t>(fitting[region], freedom.workers));
  if (leaning.waits) {
    const auto when_empty =
        within.narrow(progress.freedom(stage, room.capacity), progress.group()).room_by(regions);
    for (const DomainId region : order)
      choices[region].could_hold_all = when_empty[region] >= progress.remaining();
  }
  if (order.size() > 1 || has_rivals) {
    for (const Constraint& wish : wishes) {
      const auto wished = wished_by_region(progress, regions, wish, within);
      for (const DomainId region : order) choices[region].wished.push_back(wished[region]);
    }
    const auto data = data_by_region(progress, regions, freedom);
    for (const DomainId region : order) choices[region].data = data[region];
  }

  std::ranges::stable_sort(order, is_better,
                           [&](DomainId region) -> const Arrangement& { return choices[region]; });
  order.resize(std::min(order.size(), most));
  for (const DomainId region : order) {
    Arrangement& choice = found.emplace_back(std::move(choices[region]));
    choice.stage = within.stage;
    choice.constraint = alternative.constraint;
    choice.region = within.region;
    if (!alternative.same.empty())
      *choice.region &=
          NodeSet::where(cluster.size(), [&](NodeId node) { return regions.of(node) == region; });
    choice.levels = within.levels;
    for (const Scope& scope : alternative.spread) {
      const auto is_of_scope = [&](const Level& level) { return level.domains->scope() == scope; };
      if (std::ranges::none_of(within.levels, is_of_scope)) choice.spread.push_back(scope);
    }
  }
}

}  // namespace

Cap Level::cap_for(const TagColumn& group) const {
  Cap cap{domains};
  std::int64_t extras = above;
  for (const auto count : group.by_domain(domains)) {
    cap.room.push_back(workers - count);
    extras -= std::max(0, count - workers);
  }
  cap.extras = static_cast<std::int32_t>(extras);
  return cap;
}

Freedom Arrangement::narrow(Freedom freedom, const TagColumn& group) const {
  for (NodeId node = 0; region && node < std::ssize(freedom.on_node); ++node) {
    if (!region->contains(node)) freedom.on_node[node] = 0;
  }
  for (const Level& level : levels) freedom.limit(level.cap_for(group));
  return freedom;
}

std::vector<Arrangement> arrangements_for(Progress& progress, const Constraint& stage,
                                          const Arrangement& outer, std::span<const Constraint> wishes,
                                          std::size_t most, Effort& effort) {
  const Arrangement within{
      .stage = stage, .constraint = stage, .region = outer.region, .levels = outer.levels};
  std::vector<Arrangement> choices;
  const auto alternatives = alternatives_of(stage);
  for (const Alternative& alternative : alternatives) {
    add_regions(progress, alternative, within, wishes,
                alternative.spread.empty() ? most : kMostRegionsLevelled, alternatives.size() > 1, choices);
  }
  std::ranges::stable_sort(choices, is_better);

  // Levels can only lower a choice's rank.
  std::vector<Arrangement> best;
  for (Arrangement& choice : choices) {
    if (best.size() == most && !is_better(choice, best.back())) break;
    set_levels(choice, progress, effort);
    const auto place = std::ranges::upper_bound(best, choice, is_better);
    best.insert(place, std::move(choice));
    if (best.size() > most) best.pop_back();
  }
  return best;
}

std::vector<Constraint> wishes_at(std::span<const Stage> stages, std::size_t index) {
  std::vector<Constraint> wishes;
  for (const Stage& earlier : stages.first(index)) wishes.push_back(earlier.constraint);
  const Constraint& stage = stages[index].constraint;
  for (const Constraint& preference : terms_in(stage, ConstraintKind::kPrefer))
    wishes.push_back(insisting_on(stage, preference));
  return wishes;
}

std::vector<std::optional<Arrangement>> arrange_stages(const Cluster& cluster, const PlanRequest& request,
                                                       const PlanRequest& for_now) {
  const auto stages = stages_of(request.constraint);
  Progress progress(cluster, request);
  Effort effort(never_interrupted);
  std::vector<std::optional<Arrangement>> arranged(stages.size());
  const auto arrange = [&](std::size_t index, const Arrangement& outer) {
    auto best =
        arrangements_for(progress, stages[index].constraint, outer, wishes_at(stages, index), 1, effort);
    arranged[index] = best.empty() ? std::nullopt : std::optional(std::move(best.front()));
  };
  Progress present(cluster, for_now);
  const bool is_less = for_now.count < request.count || for_now.quotas.size() > request.quotas.size();
  const auto slow_down = [&](std::optional<Arrangement>& each) {
    if (!each || !is_less) return;
    each->levels.resize(each->levels.size() - each->spread.size());
    each->proof.clear();
    set_levels(*each, present, effort);
  };
  for (std::size_t index = 0; index < stages.size(); ++index) arrange(index, {});
  const auto widest = std::ranges::max_element(arranged, {},
                                               [](const std::optional<Arrangement>& each) {
                                                 return each ? std::pair(each->could_hold_all, each->workers)
                                                             : std::pair(false, -1);
                                               }) -
                      arranged.begin();
  std::ranges::for_each(arranged.begin() + widest, arranged.end(), slow_down);

  // The stages before the one that the group will need leave it what it needs.
  Arrangement outer;
  for (auto index = widest; index > 0; --index) {
    outer = arranged[index].value_or(outer);
    arrange(index - 1, outer);
    slow_down(arranged[index - 1]);
  }
  return arranged;
}

}  // namespace raddle
