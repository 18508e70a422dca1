#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "raddle/inputs/fsck_lines.hpp"
#include "raddle/inputs/lines.hpp"
#include "raddle/inputs/listing.hpp"

namespace raddle::inputs {

/// Reads the output of `hdfs fsck PATH -files -blocks`, with -locations, -racks or -replicaDetails. That of
/// several runs may follow one another. It checks that nothing which a line announces is absent.
///
/// Any call may throw a LineError. Nothing may be fed after that, or after `finish`.
class FsckReader {
 public:
  FsckReader(Vocabulary& vocabulary, std::int64_t longest_gap)
      : vocabulary_(vocabulary), lines_(longest_gap), builder_(vocabulary) {}

  void feed(Text chunk);
  Listing finish();

  /// Where the last line that is not blank begins.
  [[nodiscard]] std::int64_t last_line() const { return record_line_; }

  /// For each run that left out files which were being written, their number.
  [[nodiscard]] const std::vector<std::string>& open_files() const { return open_files_; }

 private:
  /// The file whose blocks come next. Block lines alone, as grep leaves them, have none that is `declared`.
  struct File {
    std::int32_t number = kUnknown;
    std::optional<std::uint64_t> declared;
    bool is_empty = false;  // If so, `number` is among `empty_files_`.
    bool is_repeated = false;
    std::optional<Striping> striping;
    std::uint64_t seen = 0;
    std::uint64_t offset = 0;
  };

  void take_line(Text line);
  bool continue_record(Text line);
  void end_record();
  void take_record();
  void take_block(const BlockLine& block);
  void take_replicas(Text list, std::uint64_t length);
  void take_file(const FileLine& file);
  void take_remark(Text line);
  void end_file();
  void end_run();
  [[nodiscard]] std::string path_of(const File& file);

  Vocabulary& vocabulary_;
  Lines lines_;

  // A record is a line that is not blank, with a list of replicas that was wrapped put back on it.
  std::string record_;
  std::int64_t record_line_ = 0;
  std::int64_t record_unclosed_ = 0;              // Its square brackets.
  std::optional<std::size_t> record_characters_;  // Counted only once it proves to be wrapped.
  std::string previous_;

  ListingBuilder builder_;
  TextNumbers empty_files_;  // Those that have been listed with no blocks.
  TextNumbers policies_;
  std::vector<Striping> striping_of_policy_;
  File file_;
  std::optional<std::string> awaited_run_;  // The path of a run that has begun and not ended.
  bool has_ended_ = false;
  std::vector<std::string> open_files_;
  std::string without_ids_;  // Kept for its memory.
};

}  // namespace raddle::inputs
