#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "raddle/inputs/lines.hpp"
#include "raddle/inputs/vocabulary.hpp"

namespace raddle::inputs {

/// Splits lines into cells as spreadsheets quote them, and trims each. A cell in quotes may span lines.
class CellSplitter {
 public:
  explicit CellSplitter(char separator) : separator_(separator) {}

  /// Returns whether the row is whole, or else needs the next line. Throws if a cell is too long.
  bool split(Text line);

  /// Makes the row whole although its last quote is not closed.
  void close();

  /// Whether a row has begun and is not whole.
  [[nodiscard]] bool is_open() const { return is_open_; }

  /// Whether the last cell ended with a line end, before it was trimmed.
  [[nodiscard]] bool ends_with_line_end() const { return ends_with_line_end_; }

  /// Of a whole row. They last as long as its last line, and until the next call.
  [[nodiscard]] std::vector<Text>& cells() { return cells_; }

 private:
  bool read_quoted(Text& line);
  void add(Text cell);
  std::string& new_copy();

  char separator_;
  std::vector<Text> cells_;
  std::deque<std::string> copies_;  // For cells that are no part of the last line. They are used again.
  std::size_t copies_used_ = 0;
  std::size_t cells_kept_ = 0;     // The first cells, which no longer refer to any line.
  std::string* quoted_ = nullptr;  // The cell being read.
  bool is_open_ = false;
  bool ends_with_line_end_ = false;
};

/// What the caller has made of a table's header.
struct TableShape {
  char separator = ',';
  std::int64_t header_line = 1;
  std::vector<std::string> headings;
  std::size_t least = 1;      ///< A row may stop after so many cells, from 1 to the number of headings.
  bool last_is_list = false;  ///< Cells past the header's end belong to its last column.
};

/// Reads the rows under a header, without blank rows, comments, rules and totals.
///
/// Any call may throw a LineError. Nothing may be fed after that, or after `finish`.
class TableReader {
 public:
  /// It gets a row's line number, and as many cells as there are headings.
  using TakeRow = std::function<void(std::int64_t, std::span<const Text>)>;

  TableReader(TableShape shape, Vocabulary& vocabulary, std::int64_t longest_gap);

  /// The chunks are those of the whole file, with its header.
  void feed(Text chunk, const TakeRow& take_row);
  void finish(const TakeRow& take_row);

  [[nodiscard]] const TableShape& shape() const { return shape_; }

 private:
  void take_line(Text line, const TakeRow& take_row);
  void end_row(const TakeRow& take_row);
  [[nodiscard]] bool repeats_header(std::span<const Text> cells) const;
  void fit_to_header(std::vector<Text>& cells);

  TableShape shape_;
  Vocabulary& vocabulary_;
  Lines lines_;
  CellSplitter splitter_;
  std::int64_t row_line_ = 0;  // Where the row being read begins.
  std::int64_t last_row_line_;
  std::string list_;  // The last column's cells, joined.
};

}  // namespace raddle::inputs
