#pragma once

// Macros that bind members under their own names, so that each name is written once.

#include <pybind11/pybind11.h>

#include <cctype>
#include <string>
#include <string_view>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names.

// Expands `bind(define, Type, name)` for each of up to 64 names. Each rescan of the text expands one more.
#define FOR_EACH_NAME(...) RESCAN_16(RESCAN_16(RESCAN_16(RESCAN_16(FIRST_NAME(__VA_ARGS__)))))
#define RESCAN_16(...) RESCAN_4(RESCAN_4(RESCAN_4(RESCAN_4(__VA_ARGS__))))
#define RESCAN_4(...) RESCAN(RESCAN(RESCAN(RESCAN(__VA_ARGS__))))
#define RESCAN(...) __VA_ARGS__
#define FIRST_NAME(bind, define, Type, name, ...) \
  bind(define, Type, name) __VA_OPT__(OTHER_NAMES CALL_LATER(bind, define, Type, __VA_ARGS__))
#define OTHER_NAMES() FIRST_NAME
#define CALL_LATER ()

#define MEMBER(define, Type, name) .define(#name, &Type::name)
#define ITS_TYPE(define, Type, name) , decltype(Type::name)
#define ITS_KEYWORD(define, Type, name) , pybind11::arg(#name)
#define ENUMERATOR(define, Type, name) .define(snake_case(#name).c_str(), Type::name)

/// Calls `define`, such as def or def_readonly, on `binder` for each of the type's named members.
#define BIND_MEMBERS(binder, define, Type, ...) binder FOR_EACH_NAME(MEMBER, define, Type, __VA_ARGS__)

/// A record that Python only reads, and one that it also makes, with its fields as keywords.
#define BIND_OUTPUT(module, Type, ...) \
  BIND_MEMBERS(py::class_<Type>(module, #Type), def_readonly, Type, __VA_ARGS__)
#define BIND_INPUT(module, Type, ...)                                                                  \
  BIND_MEMBERS(py::class_<Type>(module, #Type).def(py::init(&from_fields<Type>)), def_readwrite, Type, \
               __VA_ARGS__)

/// A message that cannot change. Its constructor takes its fields, which must be named in their order.
#define BIND_MESSAGE(module, Type, doc, first, ...)                                          \
  BIND_MEMBERS(py::class_<Type>(module, #Type, doc), def_readonly, Type, first, __VA_ARGS__) \
      .def(py::init<decltype(Type::first) FOR_EACH_NAME(ITS_TYPE, , Type, __VA_ARGS__)>()    \
               FOR_EACH_NAME(ITS_KEYWORD, , Type, first, __VA_ARGS__))

#define BIND_ENUM(module, name, Type, ...) \
  py::enum_<Type>(module, name) FOR_EACH_NAME(ENUMERATOR, value, Type, __VA_ARGS__)

// NOLINTEND(bugprone-macro-parentheses)

template <typename Type>
Type from_fields(const pybind11::kwargs& fields) {
  Type record;
  const auto view = pybind11::cast(&record, pybind11::return_value_policy::reference);
  for (const auto& [name, value] : fields) pybind11::setattr(view, name, value);
  return record;
}

/// Lets a record of BIND_INPUT be pickled and copied.
template <typename Type>
auto by_fields() {
  const auto fields_of = [](const pybind11::object& record) {
    pybind11::dict fields;
    for (const auto& [name, member] : pybind11::dict(pybind11::type::of<Type>().attr("__dict__"))) {
      if (pybind11::hasattr(member, "fget")) fields[name] = record.attr(name);
    }
    return fields;
  };
  return pybind11::pickle(
      fields_of, [](const pybind11::dict& fields) { return from_fields<Type>(pybind11::kwargs(fields)); });
}

/// "kLaunchFailed" becomes "launch_failed".
inline std::string snake_case(std::string_view enumerator) {
  std::string name;
  for (const unsigned char letter : enumerator.substr(1)) {
    if (std::isupper(letter) != 0 && !name.empty()) name += '_';
    name += static_cast<char>(std::tolower(letter));
  }
  return name;
}
