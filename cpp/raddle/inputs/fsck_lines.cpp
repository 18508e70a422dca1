#include "raddle/inputs/fsck_lines.hpp"

#include <utility>

namespace raddle::inputs {
namespace {

constexpr std::size_t kDigitsInCount = 10;

/// Takes a number of up to `most` digits, and the spaces that must follow it.
bool take_number(Text& text, std::size_t most, std::uint64_t& number) {
  const Text digits = take_digits(text);
  number = value_of(digits);
  return !digits.empty() && digits.size() <= most && skip_spaces(text);
}

/// Reads what follows "blk_" into `block`.
bool read_after_prefix(Text rest, BlockLine& block) {
  const auto ends_id = [](auto byte) {
    return ((byte < '0') | (byte > '9')) & (byte != '-') & (byte != '_');
  };
  if (take(rest, find_byte(rest, 0, ends_id)).empty()) return false;
  if (skip(rest, "{")) {  // The state of a block under construction.
    take(rest, rest.find('}'));
    if (!skip(rest, "}")) return false;
  }
  if (!skip_spaces(rest) || !skip(rest, "len=") || !take_number(rest, kMostDigits, block.length))
    return false;
  block.is_missing = skip(rest, "MISSING!");
  take(rest, rest.find('['));
  if (const auto end = rest.rfind(']'); end != kNowhere) block.replicas = rest.substr(1, end - 1);
  return true;
}

/// The path in what comes before a file's "bytes,".
std::optional<Text> path_before_size(Text text) {
  const auto drop_spaces = [&](std::size_t most) {
    std::size_t dropped = 0;
    for (; dropped < most && space_at_back(text) > 0; ++dropped) text.remove_suffix(space_at_back(text));
    return dropped > 0;
  };
  if (!drop_spaces(text.size())) return std::nullopt;
  std::size_t digits = 0;
  for (; !text.empty() && is_digit(text.back()); ++digits) text.remove_suffix(1);
  constexpr std::size_t kMostSpaces = 9;  // Any before those are the end of the name.
  if (digits == 0 || digits > kMostDigits || !drop_spaces(kMostSpaces)) return std::nullopt;
  return text;
}

/// Reads what follows "bytes," into `file`.
bool read_after_size(Text rest, FileLine& file) {
  if (!skip_spaces(rest)) return false;
  if (skip(rest, "replicated:")) {
    if (!skip_spaces(rest) || take_word(rest).empty() || !skip_spaces(rest)) return false;
  } else if (skip(rest, "erasure-coded:")) {
    if (!skip_spaces(rest) || !skip(rest, "policy=")) return false;
    file.policy = take_word(rest);
    if (file.policy.size() < 2 || !file.policy.ends_with(',') || !skip_spaces(rest)) return false;
    file.policy.remove_suffix(1);
  }
  return take_number(rest, kDigitsInCount, file.blocks) && skip(rest, "block(s)");
}

/// The entry for a place, if all that follows it is `marks` in parentheses.
std::optional<ReplicaEntry> marked(Text place, Text marks) {
  if (place.empty()) return std::nullopt;
  if (marks.empty()) return ReplicaEntry{place};
  for (Text rest = marks; !rest.empty();) {
    if (!skip(rest, "(")) return std::nullopt;
    take(rest, rest.find(')'));
    if (!skip(rest, ")")) return std::nullopt;
  }
  return ReplicaEntry{place, !has(marks, "(CORRUPT)") && !has(marks, "(IN MAINTENANCE)")};
}

}  // namespace

std::optional<BlockLine> block_line(Text line) {
  const Text number = take_digits(line);
  if (number.empty() || number.size() > kDigitsInCount || !skip(line, ".") || !skip_spaces(line))
    return std::nullopt;
  // The pool's name comes first and may hold anything, so the last "blk_" of the word is tried first.
  Text rest = line;
  const Text word = take_word(rest);
  for (auto at = word.rfind('k'); at != kNowhere && at >= 2; at = word.rfind('k', at - 1)) {
    rest = line.substr(at - 2);
    if (BlockLine block{value_of(number)}; skip(rest, "blk_") && read_after_prefix(rest, block)) return block;
  }
  return std::nullopt;
}

bool begins_block(Text line) {
  if (take_digits(line).empty() || !skip(line, ".")) return false;
  const bool is_spaced = skip_spaces(line);
  return line.empty() || (is_spaced && (line.starts_with("BP-") || line.starts_with("blk_")));
}

std::optional<FileLine> file_line(Text line) {
  take(line, line.find_first_not_of('.'));  // They show fsck's progress.
  if (!line.starts_with('/')) return std::nullopt;
  constexpr Text kBytes = "bytes,";
  for (auto at = line.find(kBytes); at != kNowhere; at = line.find(kBytes, at + 1)) {
    const auto path = path_before_size(line.substr(0, at));
    if (!path) continue;
    if (FileLine file{*path}; read_after_size(line.substr(at + kBytes.size()), file)) return file;
  }
  return std::nullopt;
}

Text take_entry(std::optional<Text>& list) {
  const Text whole = *list;
  const auto is_comma = [](auto byte) { return byte == ','; };
  for (auto at = find_byte(whole, 0, is_comma); at < whole.size(); at = find_byte(whole, at + 1, is_comma)) {
    if (Text rest = whole.substr(at + 1); skip_spaces(rest)) {
      list = rest;
      return whole.substr(0, at);
    }
  }
  list.reset();
  return whole;
}

WithoutIds without_ids(Text text, std::string& storage) {
  constexpr Text kPrefix = "blk_-";
  constexpr std::uint64_t kPartsInGroup =
      16;  // A part's id is its group's, a multiple of this, plus its number.
  std::optional<std::uint64_t> part;
  storage.clear();
  for (auto at = text.find('_', 3); at != kNowhere;) {
    Text rest = text.substr(at - 3);
    const Text digits = skip(rest, kPrefix) ? take_digits(rest) : Text();
    if (digits.empty() || digits.size() > kMostDigits || !skip(rest, ":")) {
      at = text.find('_', at + 1);
      continue;
    }
    if (!part) part = (0 - value_of(digits)) % kPartsInGroup;
    storage.append(std::exchange(text, rest).substr(0, at - 3));
    at = text.find('_', 3);
  }
  return {part ? storage.append(text) : text, part};
}

std::optional<ReplicaEntry> replica_entry(Text entry) {
  entry = stripped(entry);
  if (Text rest = entry; skip(rest, "DatanodeInfoWithStorage[")) {
    const Text place = take(rest, rest.find(','));
    take(rest, rest.find(']'));
    if (const auto found = skip(rest, "]") ? marked(place, rest) : std::nullopt) return found;
  }
  const Text place = take(entry, find_byte(entry, 0, [](auto byte) { return byte == '('; }));
  return marked(place, entry);
}

}  // namespace raddle::inputs
