#include "raddle/placement/matching.hpp"

#include <algorithm>

namespace raddle {
namespace {

constexpr std::int32_t kNotFound = -1;
constexpr std::int64_t kStepsPerMove = 4;

// A local search may look at this many items, and as many again for each that the bin could hold.
constexpr std::int64_t kSearchSteps = 300;
constexpr std::int64_t kSearchStepsPerItem = 12;

}  // namespace

Matching::Matching(const Bipartite& graph, Effort& effort)
    : graph_(&graph),
      effort_(&effort),
      bins_(graph.items_of.size()),
      bin_of_(graph.bins_of.size(), kUnseated),
      is_unseated_(graph.bins_of.size(), true) {
  for (std::int32_t bin = 0; bin < std::ssize(bins_); ++bin) bins_[bin].waiting = graph.items_of.length(bin);
}

Matching::Matching(const Bipartite& graph, std::vector<std::int32_t> bin_of, Effort& effort)
    : graph_(&graph),
      effort_(&effort),
      bins_(graph.items_of.size()),
      bin_of_(std::move(bin_of)),
      is_unseated_(bin_of_.size()),
      size_(graph.bins_of.size()) {
  for (std::int32_t item = 0; item < std::ssize(bin_of_); ++item) {
    if (bin_of_[item] != kUnseated) {
      ++bins_[bin_of_[item]].load;
      continue;
    }
    --size_;
    is_unseated_[item] = true;
    for (const auto choice : graph.bins_of[item]) ++bins_[choice].waiting;
  }
}

std::vector<std::int32_t> Matching::unseated() const {
  std::vector<std::int32_t> items;
  items.reserve(bin_of_.size() - size_);
  for (auto at = bin_of_.begin(); (at = std::find(at, bin_of_.end(), kUnseated)) != bin_of_.end(); ++at)
    items.push_back(static_cast<std::int32_t>(at - bin_of_.begin()));
  return items;
}

std::int32_t Matching::gain_at_most(std::int32_t bin, std::int32_t seats) const {
  // An item is worth taking from another bin only if that is full, and so might seat another in its place.
  auto gain = waiting(bin);
  if (gain >= seats) return seats;
  for (const auto item : graph_->items_of[bin]) {
    const auto holder = bin_of_[item];
    if (holder != kUnseated && holder != bin && spare(holder) == 0 && ++gain == seats) break;
  }
  effort_->spend(graph_->items_of.length(bin));
  return gain;
}

std::int32_t Matching::add_seats(std::int32_t bin, std::int32_t seats) {
  const auto direct = add_seats_directly(bin, seats);
  return direct + repeat(&Matching::pull, bin, spare(bin));
}

std::int32_t Matching::add_seats_directly(std::int32_t bin, std::int32_t seats) {
  resize(bin, bins_[bin].seats + seats);
  return seat_waiting(bin);
}

std::int32_t Matching::remove_seats(std::int32_t bin, std::int32_t seats) {
  resize(bin, bins_[bin].seats - seats);
  repeat(&Matching::push, bin, -spare(bin));
  const auto lost = std::max(0, -spare(bin));
  while (spare(bin) < 0)
    move(next_item(bin, [&](std::int32_t item) { return bin_of_[item] == bin; }), kUnseated);
  return lost;
}

void Matching::seat(std::int32_t item, std::int32_t bin) {
  const auto left = std::exchange(bin_of_[item], bin);
  if (left != kUnseated) --bins_[left].load;
  if (bin != kUnseated) ++bins_[bin].load;
  const std::int32_t grown = (bin != kUnseated ? 1 : 0) - (left != kUnseated ? 1 : 0);
  if (grown == 0) return;
  size_ += grown;
  is_unseated_[item] = bin == kUnseated;
  for (const auto choice : graph_->bins_of[item]) bins_[choice].waiting -= grown;
}

void Matching::undo(Mark mark) {
  effort_->spend(kStepsPerMove * static_cast<std::int64_t>(moves_.size() - mark.moves));
  for (; moves_.size() > mark.moves; moves_.pop_back()) seat(moves_.back().first, moves_.back().second);
  for (; resizes_.size() > mark.resizes; resizes_.pop_back()) {
    set_seats(resizes_.back().first, resizes_.back().second);
  }
}

void Matching::commit() {
  moves_.clear();
  resizes_.clear();
}

void Matching::move(std::int32_t item, std::int32_t bin) {
  effort_->spend(kStepsPerMove);
  moves_.emplace_back(item, bin_of_[item]);
  seat(item, bin);
}

void Matching::resize(std::int32_t bin, std::int32_t seats) {
  resizes_.emplace_back(bin, bins_[bin].seats);
  set_seats(bin, seats);
}

/// The next of the bin's items that passes `test`, going round once from the cursor, or kNotFound.
template <typename Test>
std::int32_t Matching::next_item(std::int32_t bin, Test test) {
  const auto items = graph_->items_of[bin];
  const auto count = static_cast<std::int32_t>(items.size());
  auto at = bins_[bin].cursor;
  for (std::int32_t tried = 1; tried <= count; ++tried) {
    const auto item = items[at];
    if (++at == count) at = 0;
    if (test(item)) {
      bins_[bin].cursor = at;
      effort_->spend(tried);
      return item;
    }
  }
  effort_->spend(count);
  return kNotFound;
}

std::int32_t Matching::next_waiting(std::int32_t bin) {
  return next_item(bin, [&](std::int32_t item) -> bool { return is_unseated_[item]; });
}

/// Fills spare seats with waiting items, and returns how many. Large plans spend most of their time here,
/// waiting for memory, so the items are first picked out by a loop whose reads do not hold each other up.
std::int32_t Matching::seat_waiting(std::int32_t bin) {
  const auto wanted = std::min(spare(bin), waiting(bin));
  if (wanted <= 0) return 0;
  const auto items = graph_->items_of[bin];
  auto at = bins_[bin].cursor;
  const auto first = moves_.size();
  const auto end = first + wanted;
  moves_.resize(end);
  std::int64_t tried = 0;
  for (auto next = first; next < end; ++tried) {
    moves_[next] = {items[at], kUnseated};
    next += static_cast<std::size_t>(is_unseated_[items[at]]);
    if (++at == std::ssize(items)) at = 0;
  }
  bins_[bin].cursor = at;
  for (const auto& [item, _] : std::span(moves_).subspan(first)) graph_->bins_of.prefetch(item);
  for (const auto& [item, _] : std::span(moves_).subspan(first)) seat(item, bin);
  effort_->spend(tried + kStepsPerMove * wanted);
  return wanted;
}

/// Takes `step` up to `times` times, by short paths before long ones, and returns how often it succeeded.
std::int32_t Matching::repeat(Step step, std::int32_t bin, std::int32_t times) {
  give_up_at_ = effort_->spent() + kSearchSteps + kSearchStepsPerItem * graph_->items_of.length(bin);
  std::int32_t done = 0;
  for (const std::int32_t depth : {1, 2, 16}) {
    ++search_;
    cut_short_ = false;
    while (done < times && (this->*step)(bin, depth)) ++done;
    if (done >= times || !cut_short_) break;
  }
  return done;
}

/// Whether the search may go on through this bin, which is then marked until it has led somewhere.
bool Matching::enter(std::int32_t bin, std::int32_t depth) {
  if (bins_[bin].visited == search_ || effort_->spent() > give_up_at_) return false;
  if (depth == 0) {
    cut_short_ = true;
    return false;
  }
  bins_[bin].visited = search_;
  return true;
}

/// Seats one more item in the bin: a waiting one, or one that a full bin can replace.
bool Matching::pull(std::int32_t bin, std::int32_t depth) {
  if (waiting(bin) > 0) {
    move(next_waiting(bin), bin);
    return true;
  }
  if (!enter(bin, depth)) return false;
  const auto item = next_item(bin, [&](std::int32_t candidate) {
    const auto holder = bin_of_[candidate];
    return holder != bin && spare(holder) == 0 && pull(holder, depth - 1);
  });
  if (item == kNotFound) return false;
  move(item, bin);
  bins_[bin].visited = 0;
  return true;
}

/// Moves one item out of the bin: to a spare seat, or to a bin that can make one.
bool Matching::push(std::int32_t bin, std::int32_t depth) {
  if (!enter(bin, depth)) return false;
  std::int32_t target = kNotFound;
  const auto item = next_item(bin, [&](std::int32_t candidate) {
    if (bin_of_[candidate] != bin) return false;
    effort_->spend(2);
    for (const auto other : graph_->bins_of[candidate]) {
      if (other == bin || seats(other) == 0 || (spare(other) <= 0 && !push(other, depth - 1))) continue;
      target = other;
      return true;
    }
    return false;
  });
  if (item == kNotFound) return false;
  move(item, target);
  bins_[bin].visited = 0;
  return true;
}

// Phases in the manner of Hopcroft and Karp, except that a phase takes paths of every length.
void Matching::maximise() {
  const auto count = static_cast<std::int32_t>(bins_.size());
  for (std::int32_t bin = 0; bin < count; ++bin) {
    seat_waiting(bin);
    commit();
  }
  const auto could_grow = [](const Bin& bin) { return bin.seats > 0 && bin.waiting > 0; };
  for (std::int32_t before = kNotFound; size_ != before && std::ranges::any_of(bins_, could_grow);) {
    before = size_;
    const auto distance = distances_from_spare_seats();
    std::int32_t farthest_waiting = 0;
    for (std::int32_t bin = 0; bin < count; ++bin) {
      if (waiting(bin) > 0) farthest_waiting = std::max(farthest_waiting, distance[bin]);
    }
    std::vector<std::int32_t> scanned(count);
    for (std::int32_t bin = 0; bin < count; ++bin) {
      if (distance[bin] >= farthest_waiting) scanned[bin] = graph_->items_of.length(bin);
    }
    for (std::int32_t bin = 0; bin < count; ++bin) {
      while (spare(bin) > 0 && augment(bin, distance, scanned)) effort_->spend(kStepsPerMove);
    }
  }
}

/// By bin, through how many moves it can pass an item on to a spare seat, or kNotFound.
std::vector<std::int32_t> Matching::distances_from_spare_seats() {
  std::vector<std::int32_t> distance(bins_.size(), kNotFound);
  std::vector<std::int32_t> queue;
  std::size_t open = 0;
  for (std::int32_t bin = 0; bin < std::ssize(bins_); ++bin) {
    if (seats(bin) > 0) ++open;
    if (spare(bin) == 0) continue;
    distance[bin] = 0;
    queue.push_back(bin);
  }
  for (std::size_t next = 0; next < queue.size() && queue.size() < open; ++next) {
    const auto bin = queue[next];
    for (const auto item : graph_->items_of[bin]) {
      const auto holder = bin_of_[item];
      if (holder == kUnseated || distance[holder] != kNotFound) continue;
      distance[holder] = distance[bin] + 1;
      queue.push_back(holder);
    }
    effort_->spend(graph_->items_of.length(bin));
  }
  return distance;
}

/// Follows rising distances from `root` to a waiting item, and shifts the items on the way one bin back.
/// `scanned` counts, by bin, the items found useless in this phase.
bool Matching::augment(std::int32_t root, const std::vector<std::int32_t>& distance,
                       std::vector<std::int32_t>& scanned) {
  const auto current_item = [&](std::int32_t bin) { return graph_->items_of[bin][scanned[bin]]; };
  path_.assign(1, root);
  while (waiting(path_.back()) == 0) {
    const auto bin = path_.back();
    const auto rest = graph_->items_of[bin].subspan(scanned[bin]);
    const auto onward = std::ranges::find_if(
        rest, [&, next = distance[bin] + 1](std::int32_t item) { return distance[bin_of_[item]] == next; });
    scanned[bin] += static_cast<std::int32_t>(onward - rest.begin());
    effort_->spend(1 + (onward - rest.begin()));
    if (onward != rest.end()) {
      path_.push_back(bin_of_[*onward]);
      continue;
    }
    path_.pop_back();
    if (path_.empty()) return false;
    ++scanned[path_.back()];
  }
  seat(next_waiting(path_.back()), path_.back());
  for (path_.pop_back(); !path_.empty(); path_.pop_back()) seat(current_item(path_.back()), path_.back());
  return true;
}

}  // namespace raddle
