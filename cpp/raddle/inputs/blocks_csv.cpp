#include "raddle/inputs/blocks_csv.hpp"

#include <algorithm>

#include "raddle/inputs/quantity.hpp"

namespace raddle::inputs {
namespace {

constexpr std::size_t kLongestCellQuoted = 80;

/// The bytes in the space or mark at the front, if it is one that parts a list's items, or else 0. Quotes and
/// brackets are among them, so that a list may be as Python or JSON prints it.
std::size_t gap_at_front(Text text) {
  switch (text.front()) {
    case ' ':
    case ',':
    case ';':
    case '|':
    case '\'':
    case '"':
    case '[':
    case ']':
      return 1;
    default:
      return space_at_front(text);
  }
}

/// Replaces `items` with those of the lists in some columns.
void list_items(std::span<const Text> cells, std::span<const std::size_t> columns, std::vector<Text>& items) {
  const auto may_part = [](auto byte) {
    return (byte <= ',') | (byte == ';') | (byte == '|') | (byte == '[') | (byte == ']');
  };
  items.clear();
  for (const auto column : columns) {
    const Text cell = cells[column];
    for (std::size_t start = 0, end = 0; start < cell.size();) {
      end = find_byte(cell, end, may_part);
      const auto gap = end < cell.size() ? gap_at_front(cell.substr(end)) : 1;
      if (gap == 0) {
        ++end;
        continue;
      }
      if (end > start) items.emplace_back(cell.data() + start, end - start);
      start = end += gap;
    }
  }
}

std::string count_of(std::size_t count, const std::string& noun) {
  return with_commas(static_cast<std::int64_t>(count)) + " " + noun + (count == 1 ? "" : "s");
}

}  // namespace

BlocksCsvReader::BlocksCsvReader(TableShape shape, BlockColumns columns, Vocabulary& vocabulary,
                                 std::int64_t longest_gap)
    : columns_(std::move(columns)),
      vocabulary_(vocabulary),
      table_(std::move(shape), vocabulary, longest_gap),
      builder_(vocabulary),
      keys_(columns_.block.has_value()) {}

void BlocksCsvReader::feed(Text chunk) {
  table_.feed(chunk, [this](std::int64_t line, std::span<const Text> cells) { take_row(line, cells); });
}

Listing BlocksCsvReader::finish() {
  table_.finish([this](std::int64_t line, std::span<const Text> cells) { take_row(line, cells); });
  Listing listing = builder_.finish();
  if (const auto repeat = keys_.first_repeat(listing)) {
    throw LineError(repeat->again, "this block is also on line " + std::to_string(repeat->first) +
                                       "; sort the rows so that its own are together");
  }
  return listing;
}

void BlocksCsvReader::take_row(std::int64_t line, std::span<const Text> cells) {
  const Text path = columns_.path ? cells[*columns_.path] : Text();
  const Text name = columns_.block ? cells[*columns_.block] : Text();
  list_items(cells, columns_.hosts, places_);
  if (columns_.racks.empty()) builder_.expect(places_);
  Row row{line, file_number(path), bytes_at(cells, columns_.offset), bytes_at(cells, columns_.length)};
  row.is_named = !name.empty() || (!path.empty() && (row.offset || columns_.row_is_replica));
  locate_replicas(cells);

  if (!row.is_named || !block_.is_named || row.file != block_.file || row.offset != block_.offset ||
      name != block_name_) {
    begin_block(row, name, cells);
  } else if (row.length != block_.length) {
    throw InputError("this block has another length on line " + std::to_string(block_.line));
  }
  for (const auto location : locations_) {
    if (location >= std::ssize(last_block_at_)) last_block_at_.resize(location + 1);
    if (std::exchange(last_block_at_[location], builder_.size()) != builder_.size())
      builder_.add_replica(location);
  }
}

void BlocksCsvReader::begin_block(const Row& row, Text name, std::span<const Text> cells) {
  std::uint64_t offset = row.offset.value_or(0);
  if (!row.offset && row.file != kUnknown) {
    end_of_file_.resize(builder_.paths().size());
    is_unmeasured_.resize(end_of_file_.size());
    offset = end_of_file_[row.file];
    end_of_file_[row.file] += row.length.value_or(0);
    if (is_unmeasured_[row.file] && !adrift_) adrift_.emplace(row.line, builder_.paths()[row.file]);
    if (!row.length) is_unmeasured_[row.file] = true;
  }
  if (row.offset >= kTooManyBytes || row.length >= kTooManyBytes) {
    const auto exact = [&](std::size_t column) { return exact_bytes(cells[column], column); };
    refuse_extent(row.offset ? exact(*columns_.offset) : std::to_string(offset),
                  row.length ? std::optional(exact(*columns_.length)) : std::nullopt);
  }
  builder_.add_block(row.file, offset, row.length);
  keys_.add({row.is_named, row.offset.has_value()}, name, row.line);
  block_ = row;
  if (columns_.block) block_name_ = name;
}

/// Of `places_`.
void BlocksCsvReader::locate_replicas(std::span<const Text> cells) {
  for (const Text place : places_) {
    if (std::ranges::all_of(place, [](char byte) { return is_digit(byte) || !is_ascii(byte); }) &&
        vocabulary_.is_number(place)) {
      throw InputError(vocabulary_.quoted(place, kLongestCellQuoted) +
                       " stands where a host is due; a count of replicas needs another heading");
    }
  }
  if (!columns_.racks.empty()) list_items(cells, columns_.racks, racks_);
  const bool has_racks = racks_.size() == places_.size();
  locations_.clear();
  for (std::size_t at = 0; at < places_.size(); ++at)
    locations_.push_back(builder_.location(places_[at], has_racks ? racks_[at] : Text()));
  if (!has_racks && !racks_.empty()) {
    throw InputError("the row has " + count_of(places_.size(), "host") + " and " +
                     count_of(racks_.size(), "rack") + "; give each a rack");
  }
}

std::int32_t BlocksCsvReader::file_number(Text path) {
  if (path.empty()) return kUnknown;
  auto& paths = builder_.paths();
  return block_.file != kUnknown && paths[block_.file] == path ? block_.file : paths.intern(path);
}

/// A number that does not fit is given as kTooManyBytes.
BlocksCsvReader::Bytes BlocksCsvReader::bytes_at(std::span<const Text> cells,
                                                 std::optional<std::size_t> column) {
  if (!column || cells[*column].empty()) return std::nullopt;
  const auto capped = [](Text digits) {
    return digits.size() > kMostDigits ? kTooManyBytes : value_of(digits);
  };
  Text rest = cells[*column];
  const Text digits = take_digits(rest);
  if (rest.empty() && digits.size() <= kMostDigits && columns_.units[*column].empty())
    return value_of(digits);
  return capped(exact_bytes(cells[*column], *column));
}

std::string BlocksCsvReader::exact_bytes(Text cell, std::size_t column) {
  const auto& heading = table_.shape().headings[column];
  const auto quantity = quantity_in(cell, heading, table_.shape().separator, vocabulary_);
  const auto& unit = quantity.unit.empty() ? columns_.units[column] : quantity.unit;
  auto known = bytes_in_unit_.find(unit);
  if (known == bytes_in_unit_.end())
    known = bytes_in_unit_.emplace(unit, unit.empty() ? 1 : vocabulary_.bytes_in(unit, heading)).first;
  if (known->second == 1 && !quantity.is_whole()) {
    throw InputError(heading + " must be a whole number of bytes, got " +
                     vocabulary_.quoted(cell, kLongestCellQuoted));
  }
  return quantity.times(known->second);
}

}  // namespace raddle::inputs
