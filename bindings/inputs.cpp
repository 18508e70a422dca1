#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "columns.hpp"
#include "raddle/inputs/blocks_csv.hpp"
#include "raddle/inputs/fsck.hpp"
#include "raddle/inputs/quantity.hpp"

namespace raddle::inputs {
namespace {

namespace py = pybind11;
using bindings::Array;
using bindings::view_of;

/// Asks an object of Python's, so it is used only under the GIL.
class PythonVocabulary : public Vocabulary {
 public:
  explicit PythonVocabulary(py::object words) : words_(std::move(words)) {}

  std::string quoted(Text text, std::size_t most) override {
    return std::string(first_characters(py::repr(py::cast(text)).cast<std::string>(), most));
  }
  std::string lowered(Text text) override { return py::cast(text).attr("lower")().cast<std::string>(); }
  bool is_number(Text text) override { return py::cast(text).attr("isdigit")().cast<bool>(); }
  bool is_unit(Text cell) override { return ask("is_unit", cell).cast<bool>(); }
  std::int64_t bytes_in(Text unit, Text heading) override {
    return ask("bytes_in", unit, heading).cast<std::int64_t>();
  }
  Striping striping(Text policy) override {
    const auto [parts, bytes] = ask("striping", policy).cast<std::pair<std::uint64_t, std::uint64_t>>();
    return {parts, bytes};
  }
  std::int32_t location(Text place, Text rack) override {
    return ask("location", place, rack).cast<std::int32_t>();
  }

 private:
  template <typename... Words>
  py::object ask(const char* question, Words... words) {
    try {
      return words_.attr(question)(words...);
    } catch (const py::error_already_set& error) {
      if (!error.matches(py::module_::import("raddle.base.errors").attr("InputError"))) throw;
      throw InputError(py::str(error.value()));
    }
  }

  py::object words_;
};

py::tuple to_python(Listing listing) {
  return py::make_tuple(
      std::make_unique<Texts>(std::move(listing.paths)),
      py::make_tuple(view_of(listing.starts), view_of(listing.replicas), view_of(listing.files),
                     view_of(listing.offsets), view_of(listing.lengths), view_of(listing.held)));
}

using TableRows = std::vector<std::pair<std::int64_t, std::vector<std::string>>>;

TableReader::TakeRow collect_in(TableRows& rows) {
  return [&rows](std::int64_t line, std::span<const Text> cells) {
    rows.emplace_back(line, std::vector<std::string>(cells.begin(), cells.end()));
  };
}

std::vector<std::string> cells_in(Text line, char separator) {
  CellSplitter splitter(separator);
  if (!splitter.split(line)) splitter.close();
  return {splitter.cells().begin(), splitter.cells().end()};
}

/// For each text, whether it ends with one of `suffixes`, in any letter case.
Array<bool> end_with(const Texts& texts, const std::vector<std::string>& suffixes) {
  Array<bool> found(texts.size());
  bool* const answers = found.mutable_data();
  for (std::int32_t at = 0; at < texts.size(); ++at) {
    answers[at] = std::ranges::any_of(suffixes, [text = texts[at]](Text suffix) {
      return same_letters(text.substr(text.size() - std::min(text.size(), suffix.size())), suffix);
    });
  }
  return found;
}

void bind_table(py::module_& module) {
  BIND_INPUT(module, TableShape, separator, header_line, headings, least, last_is_list);
  py::class_<TableReader>(module, "TableReader")
      .def(py::init<TableShape, PythonVocabulary&, std::int64_t>(), py::keep_alive<1, 3>())
      .def("feed",
           [](TableReader& self, Text chunk) {
             TableRows rows;
             self.feed(chunk, collect_in(rows));
             return rows;
           })
      .def("finish", [](TableReader& self) {
        TableRows rows;
        self.finish(collect_in(rows));
        return rows;
      });
  module.def("cells_in", &cells_in);
  module.def("quantity_in", [](Text cell, Text heading, char separator, PythonVocabulary& vocabulary) {
    const auto [digits, decimals, unit] = quantity_in(cell, heading, separator, vocabulary);
    return py::make_tuple(digits, decimals, unit);
  });
}

void bind_block_readers(py::module_& module) {
  py::class_<Texts>(module, "Texts")
      .def("__len__", &Texts::size)
      .def("__getitem__",
           [](const Texts& self, std::int32_t index) {
             if (index < 0 || index >= self.size()) throw py::index_error();
             return self[index];
           })
      .def("end_with", &end_with);

  BIND_MEMBERS(py::class_<FsckReader>(module, "FsckReader"), def, FsckReader, feed, last_line, open_files)
      .def(py::init<PythonVocabulary&, std::int64_t>(), py::keep_alive<1, 2>())
      .def("finish", [](FsckReader& self) { return to_python(self.finish()); });

  BIND_INPUT(module, BlockColumns, hosts, racks, block, path, offset, length, units, row_is_replica);
  BIND_MEMBERS(py::class_<BlocksCsvReader>(module, "BlocksCsvReader"), def, BlocksCsvReader, feed, adrift)
      .def(py::init<TableShape, BlockColumns, PythonVocabulary&, std::int64_t>(), py::keep_alive<1, 4>())
      .def("finish", [](BlocksCsvReader& self) { return to_python(self.finish()); });
}

}  // namespace
}  // namespace raddle::inputs

namespace raddle::bindings {

void bind_inputs(py::module_ module) {
  using namespace inputs;
  py::class_<PythonVocabulary>(module, "Vocabulary").def(py::init<py::object>());
  module.def("occurrences", &occurrences);
  module.def("bytes_in_part",
             [](std::uint64_t parts, std::uint64_t cell_bytes, std::uint64_t part, std::uint64_t length) {
               return Striping{parts, cell_bytes}.bytes_in(part, length);
             });
  bind_table(module);
  bind_block_readers(module);
}

}  // namespace raddle::bindings
