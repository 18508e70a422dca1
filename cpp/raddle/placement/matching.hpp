#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "raddle/placement/effort.hpp"
#include "raddle/placement/rows.hpp"

namespace raddle {

/// Items seated in bins: blocks on the nodes, or racks, whose workers will read them.
///
/// `add_seats` and `remove_seats` repair the matching by a short search around one bin, which is quick
/// and nearly always leaves it maximum. `maximise` makes sure.
class Matching {
 public:
  static constexpr std::int32_t kUnseated = -1;

  /// A state that `undo` can go back to, until the next `commit` or `maximise`.
  struct Mark {
    std::size_t moves = 0;
    std::size_t resizes = 0;
  };

  /// No bin has a seat yet. Both arguments must outlive it.
  Matching(const Bipartite& graph, Effort& effort);

  /// The same, with each item where `bin_of` says. The caller gives the bins seats for them.
  Matching(const Bipartite& graph, std::vector<std::int32_t> bin_of, Effort& effort);

  [[nodiscard]] const Bipartite& graph() const { return *graph_; }
  [[nodiscard]] std::int32_t size() const { return size_; }
  [[nodiscard]] std::int32_t bin_of(std::int32_t item) const { return bin_of_[item]; }
  [[nodiscard]] std::int32_t load(std::int32_t bin) const { return bins_[bin].load; }
  [[nodiscard]] std::int32_t seats(std::int32_t bin) const { return bins_[bin].seats; }
  [[nodiscard]] std::int32_t spare(std::int32_t bin) const { return seats(bin) - load(bin); }

  [[nodiscard]] std::vector<std::int32_t> unseated() const;

  /// How many unseated items could go in the bin.
  [[nodiscard]] std::int32_t waiting(std::int32_t bin) const { return bins_[bin].waiting; }

  /// No less than what `add_seats` would return, at a fraction of its cost.
  [[nodiscard]] std::int32_t gain_at_most(std::int32_t bin, std::int32_t seats) const;

  /// These return by how many items the matching grew, or shrank.
  std::int32_t add_seats(std::int32_t bin, std::int32_t seats);
  std::int32_t remove_seats(std::int32_t bin, std::int32_t seats);

  /// Like `add_seats`, but seats only items that are waiting for this bin.
  std::int32_t add_seats_directly(std::int32_t bin, std::int32_t seats);

  /// These search for nothing, and cannot be undone. The caller keeps loads within seats.
  void set_seats(std::int32_t bin, std::int32_t seats) { bins_[bin].seats = seats; }
  void seat(std::int32_t item, std::int32_t bin);

  /// Seats as many items as can be. No bin's load falls, and no item loses its seat.
  void maximise();

  [[nodiscard]] Mark mark() const { return {moves_.size(), resizes_.size()}; }
  void undo(Mark mark);
  void commit();

 private:
  struct Bin {
    std::int32_t seats = 0;
    std::int32_t load = 0;
    std::int32_t waiting = 0;
    std::int32_t cursor = 0;  // Scans resume where the last one ended, so repeated ones are linear in all.
    std::int64_t visited = 0;
  };
  using Step = bool (Matching::*)(std::int32_t bin, std::int32_t depth);

  void move(std::int32_t item, std::int32_t bin);
  void resize(std::int32_t bin, std::int32_t seats);
  template <typename Test>
  std::int32_t next_item(std::int32_t bin, Test test);
  std::int32_t next_waiting(std::int32_t bin);
  std::int32_t seat_waiting(std::int32_t bin);

  std::int32_t repeat(Step step, std::int32_t bin, std::int32_t times);
  bool enter(std::int32_t bin, std::int32_t depth);
  bool pull(std::int32_t bin, std::int32_t depth);
  bool push(std::int32_t bin, std::int32_t depth);

  std::vector<std::int32_t> distances_from_spare_seats();
  bool augment(std::int32_t root, const std::vector<std::int32_t>& distance,
               std::vector<std::int32_t>& scanned);

  const Bipartite* graph_;
  Effort* effort_;
  std::vector<Bin> bins_;
  std::vector<std::int32_t> bin_of_;
  std::vector<bool> is_unseated_;  // What `bin_of_` says too, but small enough to stay in the cache.
  std::int32_t size_ = 0;

  std::vector<std::pair<std::int32_t, std::int32_t>> moves_;    // Item, and the bin that it left.
  std::vector<std::pair<std::int32_t, std::int32_t>> resizes_;  // Bin, and the seats that it had.

  std::vector<std::int32_t> path_;
  std::int64_t search_ = 0;      // Bins with this in `visited` are on the path, or led nowhere.
  std::int64_t give_up_at_ = 0;  // In effort spent.
  bool cut_short_ = false;       // Whether a deeper search could find more.
};

}  // namespace raddle
