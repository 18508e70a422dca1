#pragma once

// The grammar of fsck's lines, each of which comes without the spaces at its ends.

#include <cstdint>
#include <optional>
#include <string>

#include "raddle/inputs/text.hpp"

namespace raddle::inputs {

/// Such as `0. BP-1:blk_1073741825_1001 len=134217728 Live_repl=2 [/r1/n1:9866, /r2/n2:9866]`.
struct BlockLine {
  std::uint64_t number = 0;
  std::uint64_t length = 0;
  bool is_missing = false;
  std::optional<Text> replicas;  ///< What is between the outer brackets.
};
std::optional<BlockLine> block_line(Text line);

/// Whether it begins as a block's line does, however it goes on.
bool begins_block(Text line);

/// Such as `/data/a 5 bytes, erasure-coded: policy=RS-6-3-1024k, 1 block(s): OK`.
struct FileLine {
  Text path;
  Text policy;  ///< Empty unless the file is erasure-coded.
  std::uint64_t blocks = 0;
};
std::optional<FileLine> file_line(Text line);

/// Removes the first entry from a list of replicas. None is left once that was the last.
Text take_entry(std::optional<Text>& list);

/// The text without the ids of erasure-coded parts, such as `blk_-9223372036854775792:`.
struct WithoutIds {
  Text text;                          ///< It may be held in the `storage` that was given.
  std::optional<std::uint64_t> part;  ///< The number in its group of the first.
};
WithoutIds without_ids(Text text, std::string& storage);

/// Such as `/r1/n1:9866(LIVE)` or `DatanodeInfoWithStorage[n1:9866,DS-1,DISK]`.
struct ReplicaEntry {
  Text place;
  bool is_readable = true;
};
std::optional<ReplicaEntry> replica_entry(Text entry);

}  // namespace raddle::inputs
