#include "raddle/inputs/table.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace raddle::inputs {
namespace {

constexpr const char* kQuoteFault = "a quote is not closed, or a cell is too long";

void check_cell_length(Text cell) {
  constexpr std::size_t kLongest = 1U << 17U;
  if (cell.size() > kLongest && character_count(cell) > kLongest) throw InputError(kQuoteFault);
}

/// Without spaces, and then without byte-order marks, spaces of no width and DOS's mark of a file's end.
Text trimmed(Text cell) {
  const auto is_plain = [](char byte) { return static_cast<signed char>(byte) > ' '; };
  if (cell.empty() || (is_plain(cell.front()) && is_plain(cell.back()))) return cell;
  cell = stripped(cell);
  for (auto size = kNowhere; std::exchange(size, cell.size()) != cell.size();) {
    for (const Text mark : {"\ufeff", "\u200b", "\x1a"}) {
      skip(cell, mark);
      if (cell.ends_with(mark)) cell.remove_suffix(mark.size());
    }
  }
  return cell;
}

/// A comment, but not a spreadsheet's error such as #REF!
bool is_comment(Text cell) {
  if (!skip(cell, "#") || cell == "N/A") return false;
  const Text name =
      take_while(cell, [](char byte) { return (byte >= 'A' && byte <= 'Z') || byte == '/' || byte == '0'; });
  return name.empty() || (cell != "!" && cell != "?");
}

bool is_total(Text cell) {
  if (cell.empty() || cell.size() > Text("grand totals:").size()) return false;
  for (const Text prefix : {"grand ", "sub ", "sub"}) {
    if (!same_letters(cell.substr(0, prefix.size()), prefix)) continue;
    cell.remove_prefix(prefix.size());
    break;
  }
  if (cell.ends_with(':')) cell.remove_suffix(1);
  return same_letters(cell, "total") || same_letters(cell, "totals") || same_letters(cell, "sum");
}

/// Nothing, a part of a line that is drawn across the table, or Markdown's fence.
bool is_rule(Text cell) {
  if (skip(cell, "```"))
    return std::ranges::all_of(
        cell, [](char c) { return is_letter(c) || is_digit(c) || c == '_' || !is_ascii(c); });
  return std::ranges::all_of(cell,
                             [](char c) { return c == '-' || c == '=' || c == ':' || c == '+' || c == ' '; });
}

bool is_aside(std::span<const Text> cells) {
  const auto first = std::ranges::find_if_not(cells, &Text::empty);
  return first == cells.end() || is_comment(*first) || is_total(*first) ||
         std::ranges::all_of(cells, is_rule);
}

bool is_not_available(Text cell) {
  constexpr std::array<Text, 7> kSpellings{"-", "--", "n/a", "#n/a", "null", "\\n", "nan"};
  if (cell.empty() || cell.size() > 4 || is_digit(cell.front())) return false;
  return std::ranges::any_of(kSpellings, [&](Text spelling) { return same_letters(cell, spelling); });
}

}  // namespace

bool CellSplitter::split(Text line) {
  if (!is_open_) {
    cells_.clear();
    copies_used_ = cells_kept_ = 0;
    ends_with_line_end_ = false;
  }
  const auto ends_cell = [separator = static_cast<signed char>(separator_)](auto byte) {
    return (byte == separator) | (byte == '\n');
  };
  do {
    if (!is_open_) take_while(line, [](char byte) { return byte == ' '; });
    if (!is_open_ && !skip(line, "\"")) {
      add(take(line, find_byte(line, 0, ends_cell)));
    } else if (read_quoted(line)) {
      add(quoted_->append(take(line, find_byte(line, 0, ends_cell))));
    } else {
      check_cell_length(*quoted_);
      for (; cells_kept_ < cells_.size(); ++cells_kept_)
        cells_[cells_kept_] = new_copy().assign(cells_[cells_kept_]);
      return false;
    }
  } while (skip(line, {&separator_, 1}));
  return true;
}

void CellSplitter::close() {
  is_open_ = false;
  add(*quoted_);
}

/// Takes the line up to the closing quote, and returns whether there was one.
bool CellSplitter::read_quoted(Text& line) {
  if (!std::exchange(is_open_, true)) quoted_ = &new_copy();
  while (true) {
    quoted_->append(take(line, line.find('"')));
    if (!skip(line, "\"")) return false;
    if (!skip(line, "\"")) break;
    quoted_->push_back('"');
  }
  is_open_ = false;
  return true;
}

void CellSplitter::add(Text cell) {
  check_cell_length(cell);
  ends_with_line_end_ = cell.ends_with('\n');
  cells_.push_back(trimmed(cell));
}

std::string& CellSplitter::new_copy() {
  if (copies_used_ == copies_.size()) copies_.emplace_back();
  copies_[copies_used_].clear();
  return copies_[copies_used_++];
}

TableReader::TableReader(TableShape shape, Vocabulary& vocabulary, std::int64_t longest_gap)
    : shape_(std::move(shape)),
      vocabulary_(vocabulary),
      lines_(longest_gap),
      splitter_(shape_.separator),
      last_row_line_(shape_.header_line) {}

void TableReader::feed(Text chunk, const TakeRow& take_row) {
  lines_.feed(chunk, [&](Text line) { take_line(line, take_row); });
}

void TableReader::finish(const TakeRow& take_row) {
  lines_.finish([&](Text line) { take_line(line, take_row); });
  if (splitter_.is_open()) {
    splitter_.close();
    end_row(take_row);
  }
  if (last_row_line_ == shape_.header_line)
    throw LineError(shape_.header_line, "there are no rows under this header");
}

void TableReader::take_line(Text line, const TakeRow& take_row) {
  if (lines_.number() <= shape_.header_line) return;
  if (!splitter_.is_open()) row_line_ = lines_.number();
  if (on_line(row_line_, [&] { return splitter_.split(line); })) end_row(take_row);
}

void TableReader::end_row(const TakeRow& take_row) {
  // A cell may hold a line break, but one that took the rest of the file has lost its quote.
  if (splitter_.ends_with_line_end() && lines_.number() > row_line_) throw LineError(row_line_, kQuoteFault);
  lines_.check_gap(last_row_line_, row_line_);
  auto& cells = splitter_.cells();
  if (is_aside(cells) || repeats_header(cells)) return;
  last_row_line_ = row_line_;
  on_line(row_line_, [&] {
    fit_to_header(cells);
    take_row(row_line_, cells);
  });
}

/// As that of a second file does, which was joined to the first.
bool TableReader::repeats_header(std::span<const Text> cells) const {
  // The vocabulary is asked only once the plain headings have matched.
  return std::ranges::equal(cells, shape_.headings,
                            [](Text cell, Text heading) {
                              return same_letters(cell, heading) || !std::ranges::all_of(heading, is_ascii);
                            }) &&
         std::ranges::equal(cells, shape_.headings, [this](Text cell, Text heading) {
           return same_letters(cell, heading) || vocabulary_.lowered(cell) == vocabulary_.lowered(heading);
         });
}

void TableReader::fit_to_header(std::vector<Text>& cells) {
  for (Text& cell : cells) {
    if (is_not_available(cell)) cell = {};
  }
  if (cells.size() < shape_.least) {
    throw InputError("the row ends before the column " +
                     vocabulary_.quoted(shape_.headings[shape_.least - 1], kNowhere));
  }
  const auto width = shape_.headings.size();
  if (cells.size() > width && shape_.last_is_list) {
    list_.clear();
    for (const Text cell : std::span(cells).subspan(width - 1)) list_.append(cell).push_back(' ');
    cells[width - 1] = stripped(list_);
  } else if (cells.size() > width && !std::ranges::all_of(std::span(cells).subspan(width), &Text::empty)) {
    throw InputError("the row has " + std::to_string(cells.size()) + " cells and the header " +
                     std::to_string(width) + "; put quotes round a cell that holds " +
                     vocabulary_.quoted({&shape_.separator, 1}, kNowhere));
  }
  cells.resize(width);
}

}  // namespace raddle::inputs
