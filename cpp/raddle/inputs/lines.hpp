#pragma once

#include <cstdint>
#include <string>

#include "raddle/base/error.hpp"
#include "raddle/inputs/text.hpp"

namespace raddle::inputs {

/// A fault in a file. The message begins with the line's number, and the caller adds the file's name.
class LineError : public InputError {
 public:
  LineError(std::int64_t line, const std::string& message)
      : InputError("line " + std::to_string(line) + ": " + message) {}
};

/// Runs `work`, and gives the line to any InputError that comes of it.
template <typename Work>
auto on_line(std::int64_t line, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw LineError(line, error.what());
  }
}

/// Cuts text, which comes in chunks of whole characters, into lines. Every line end in it is "\n".
class Lines {
 public:
  explicit Lines(std::int64_t longest_gap) : longest_gap_(longest_gap) {}

  /// Calls `visit(line)` for each line that the chunk completes, with its end.
  template <typename Visit>
  void feed(Text chunk, const Visit& visit) {
    for (auto end = chunk.find('\n'); end != kNowhere; end = chunk.find('\n')) {
      Text line = take(chunk, end + 1);
      if (!begun_.empty()) line = begun_.append(line);
      check_length(line);
      ++number_;
      visit(line);
      begun_.clear();
    }
    check_length(begun_.append(chunk));
  }

  /// Visits the last line, if that has no end.
  template <typename Visit>
  void finish(const Visit& visit) {
    if (begun_.empty()) return;
    ++number_;
    visit(Text(begun_));
  }

  /// Of the line being visited, from 1.
  [[nodiscard]] std::int64_t number() const { return number_; }

  /// Refuses input that goes on and on with lines that a reader skips.
  void check_gap(std::int64_t last_useful, std::int64_t line) const {
    if (line - last_useful <= longest_gap_) return;
    throw LineError(line,
                    "the last " + with_commas(longest_gap_) + " lines hold no data, which is the limit");
  }

 private:
  void check_length(Text next_line) const {
    constexpr std::size_t kTooLong = 1U << 20U;
    if (next_line.size() >= kTooLong && character_count(next_line) >= kTooLong)
      throw LineError(number_ + 1, "the line is longer than the limit of 1 MiB");
  }

  std::int64_t longest_gap_;
  std::int64_t number_ = 0;
  std::string begun_;  // The start of a line whose end is in a later chunk.
};

}  // namespace raddle::inputs
