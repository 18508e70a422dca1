#include "raddle/inputs/fsck.hpp"

#include <array>
#include <span>
#include <utility>

namespace raddle::inputs {
namespace {

constexpr std::size_t kLongestRecord = 1U << 16U;
constexpr std::size_t kLongestRemark = 300;
constexpr std::size_t kLongestQuote = 120;

InputError needs_options(const std::string& fault) {
  return InputError{fault + "; they come from: hdfs fsck PATH -files -blocks -locations -racks"};
}

std::string shortened(Text remark) { return std::string(first_characters(remark, kLongestRemark)); }

/// Whether the line begins with `start`, and has `later` after that.
bool reads(Text line, Text start, Text later) { return skip(line, start) && has(line, later); }

/// The path in "FSCK started by me for path /data at noon".
std::optional<Text> started_path(Text line) {
  if (!skip(line, "FSCK started ")) return std::nullopt;
  take(line, line.find(" for path "));
  if (!skip(line, " for path ") || !has(line, " at ")) return std::nullopt;
  return line.substr(0, line.rfind(" at "));
}

bool ends_run(Text line) {
  take(line, line.find_first_not_of('.'));
  return line.starts_with("Status:") || line.starts_with("FSCK ended") ||
         line.starts_with("The filesystem under path");
}

/// The digits of the summary's count of blocks. There are none in any other line.
Text total_blocks(Text line) {
  if (!skip(line, "Total blocks (validated):") && !skip(line, "Total block groups (validated):")) return {};
  skip_spaces(line);
  return take_digits(line).substr(0, kMostDigits);
}

/// Likewise, of its count of open files.
Text files_being_written(Text line) {
  constexpr Text kLabel = "Files currently being written: ";
  take(line, line.find(kLabel));
  return skip(line, kLabel) ? take_digits(line) : Text();
}

}  // namespace

void FsckReader::feed(Text chunk) {
  lines_.feed(chunk, [this](Text line) { take_line(line); });
}

Listing FsckReader::finish() {
  lines_.finish([this](Text line) { take_line(line); });
  end_record();
  on_line(record_line_, [this] {
    end_run();
    if (!has_ended_ && builder_.paths().size() == 0 && empty_files_.size() == 0 && builder_.size() == 0) {
      throw InputError("fsck failed or was cut short: it lists no files, and ends " +
                       vocabulary_.quoted(previous_, kLongestRemark));
    }
  });
  return builder_.finish();
}

void FsckReader::take_line(Text line) {
  line = stripped(line);
  if (line.empty()) {
    lines_.check_gap(record_line_, lines_.number());
    return;
  }
  if (!continue_record(line)) {
    end_record();
    record_ = line;
    record_line_ = lines_.number();
    record_unclosed_ = 0;
    record_characters_.reset();
  }
  record_unclosed_ += unclosed(line, '[', ']');
}

/// Adds the line to the record, if it is the rest of a block's list of replicas or all of it.
bool FsckReader::continue_record(Text line) {
  const auto join = [&](Text gap) {
    record_.append(gap).append(line);
    if (record_characters_) *record_characters_ += gap.size() + character_count(line);
    return true;
  };
  if (record_unclosed_ > 0 && is_digit(record_.front()) && !begins_block(line)) {
    if (!record_characters_) record_characters_ = character_count(record_);
    if (record_characters_ < kLongestRecord) return join(record_.ends_with(',') ? " " : "");
  }
  return line.front() == '[' && begins_block(record_) && !has(record_, "[") && join(" ");
}

void FsckReader::end_record() {
  if (record_.empty()) return;
  on_line(record_line_, [this] { take_record(); });
  std::swap(previous_, record_);
}

void FsckReader::take_record() {
  if (const auto block = block_line(record_)) {
    take_block(*block);
  } else if (const auto file = file_line(record_)) {
    take_file(*file);
  } else if (begins_block(record_) || (has(record_, " len=") && has(record_, "blk_"))) {
    throw InputError("this block's line is cut short or damaged: " +
                     vocabulary_.quoted(record_, kLongestQuote));
  } else {
    take_remark(record_);
  }
}

void FsckReader::take_block(const BlockLine& block) {
  if (!file_.declared) {
    if (block.number == 0) file_.offset = 0;
  } else if (block.number != file_.seen || block.number >= *file_.declared) {
    throw InputError("block " + std::to_string(block.number) + " is out of turn: " + path_of(file_) +
                     " has " + std::to_string(*file_.declared) + ", and " + std::to_string(file_.seen) +
                     " came before");
  }
  if (record_unclosed_ != 0) throw InputError("the list of replicas is cut short");
  if (!block.replicas && !block.is_missing) throw needs_options("this block has no locations");
  if (!file_.is_repeated) {
    builder_.add_block(file_.number, file_.offset, block.length);
    if (block.replicas && !block.replicas->empty()) take_replicas(*block.replicas, block.length);
  }
  ++file_.seen;
  file_.offset += block.length;
}

/// Adds the replicas that can be read and, of an erasure-coded group, the bytes that each has.
void FsckReader::take_replicas(Text list, std::uint64_t length) {
  const auto readable_place = [this](Text entry) {
    const auto replica = replica_entry(entry);
    if (!replica) throw InputError(vocabulary_.quoted(entry, kLongestQuote) + " is not a replica's location");
    return replica->is_readable ? replica->place : Text();
  };
  if (file_.striping) {
    std::optional<Text> rest = list;
    for (std::uint64_t position = 0; rest; ++position) {
      // The parts of a group that is still being written have no ids, and come in order.
      const auto [entry, part] = without_ids(take_entry(rest), without_ids_);
      if (const Text place = readable_place(entry); !place.empty())
        builder_.add_part(builder_.location(place),
                          file_.striping->bytes_in(part.value_or(position), length));
    }
    return;
  }
  for (std::optional<Text> rest = without_ids(list, without_ids_).text; rest;) {
    std::array<Text, 4> batch;
    std::size_t count = 0;
    while (rest && count < batch.size()) {
      if (const Text place = readable_place(take_entry(rest)); !place.empty()) batch[count++] = place;
    }
    const auto places = std::span(batch).first(count);
    builder_.expect(places);
    for (const Text place : places) builder_.add_replica(builder_.location(place));
  }
}

void FsckReader::take_file(const FileLine& file) {
  end_file();
  if (!file.policy.empty()) {
    const auto policy = policies_.intern(file.policy);
    if (policy == std::ssize(striping_of_policy_))
      striping_of_policy_.push_back(vocabulary_.striping(file.policy));
    file_.striping = striping_of_policy_[policy];
  }
  file_.declared = file.blocks;
  file_.is_empty = file.blocks == 0 || empty_files_.find(file.path);
  auto& paths = file_.is_empty ? empty_files_ : builder_.paths();
  const auto before = paths.size();
  file_.number = paths.intern(file.path);
  file_.is_repeated = file_.number < before;
}

void FsckReader::take_remark(Text line) {
  if (reads(line, "Fsck on path '", "' FAILED"))
    throw InputError("fsck failed: " + shortened(previous_) + " (" + shortened(line) + ")");
  if (reads(line, "Path '", "' does not exist") || line.starts_with("Exception in thread ") ||
      line.starts_with("fsck: "))
    throw InputError("fsck failed: " + shortened(line));

  if (const auto path = started_path(line)) {
    end_run();
    awaited_run_ = *path;
  } else if (ends_run(line)) {
    // A run that failed says so after its end, and that is the better message.
    if (!line.starts_with("FSCK")) end_file();
    awaited_run_.reset();
    has_ended_ = true;
  } else if (const Text total = total_blocks(line); value_of(total) > 0 && builder_.size() == 0) {
    throw needs_options("fsck counted " + std::string(total) + " blocks but lists none");
  } else if (const Text count = files_being_written(line); !count.empty()) {
    open_files_.emplace_back(count);
  }
}

void FsckReader::end_file() {
  const File file = std::exchange(file_, {});
  if (file.seen >= file.declared.value_or(0)) return;
  if (file.seen == 0 && builder_.size() == 0)
    throw needs_options("the blocks of " + path_of(file) + " are not listed");
  throw InputError("the output is cut short: " + path_of(file) + " has " + std::to_string(*file.declared) +
                   " blocks, and " + std::to_string(file.seen) + " are listed");
}

void FsckReader::end_run() {
  end_file();
  if (!awaited_run_ || builder_.paths().find(*awaited_run_) || empty_files_.find(*awaited_run_)) return;
  throw InputError("the output is cut short: the report on " + *awaited_run_ +
                   " has no 'Status:' line, so files may be absent. To use this part, delete its 'FSCK "
                   "started' line");
}

std::string FsckReader::path_of(const File& file) {
  return std::string((file.is_empty ? empty_files_ : builder_.paths())[file.number]);
}

}  // namespace raddle::inputs
