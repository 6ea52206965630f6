#include "values.h"

#include "core/json.h"
#include "core/text.h"

namespace kernelry::python {
namespace {

Value integer_of(nb::handle object, std::string_view what) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow != 0) fail("{} does not fit 64 bits", what);
  return value;
}

}  // namespace

nb::object lenient_text(std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is given the size
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

std::string type_name_of(nb::handle object) { return nb::inst_name(object).c_str(); }

std::string_view text_of(nb::handle object, std::string_view what) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (text != nullptr) return {text, static_cast<size_t>(size)};
  PyErr_Clear();
  fail("{} must be text, not {}", what, type_name_of(object));
}

Value to_value(nb::handle object, std::string_view what, int depth) {
  if (depth > kMaxNesting) fail("{} nests more than {} deep", what, kMaxNesting);
  if (object.is_none()) return nullptr;
  if (nb::isinstance<nb::bool_>(object)) return object.ptr() == Py_True;
  if (nb::isinstance<nb::int_>(object)) return integer_of(object, what);
  if (nb::isinstance<nb::float_>(object)) return PyFloat_AsDouble(object.ptr());
  if (nb::isinstance<nb::str>(object)) return text_of(object, what);
  // As the onnx package gives string attributes.
  if (nb::isinstance<nb::bytes>(object)) return nb::borrow<nb::bytes>(object).c_str();
  if (nb::isinstance<nb::dict>(object)) return to_dict(object, what, depth + 1);
  if (nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object)) {
    List items;
    for (const nb::handle item : object) items.push_back(to_value(item, what, depth + 1));
    return items;
  }
  if (nb::hasattr(object, "tolist")) return to_value(object.attr("tolist")(), what, depth + 1);
  fail("{} must be a number, a string or a list, not {}", what, type_name_of(object));
}

Dict to_dict(nb::handle mapping, std::string_view what, int depth) {
  Dict members;
  if (mapping.is_none()) return members;
  const bool plain = nb::isinstance<nb::dict>(mapping);
  if (!plain && !nb::hasattr(mapping, "keys")) fail("{} must be a dict, not {}", what, type_name_of(mapping));
  const nb::dict dict = nb::borrow<nb::dict>(plain ? nb::borrow(mapping) : nb::builtins()["dict"](mapping));
  for (const auto [key, value] : dict) {
    const std::string_view name = text_of(key, "a key");
    members.emplace_back(name, to_value(value, name, depth));
  }
  return members;
}

nb::object to_python(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::boolean: return nb::bool_(value.truthy());
    case Value::Kind::integer: return nb::int_(value.as_int());
    case Value::Kind::real: return nb::float_(value.as_real());
    case Value::Kind::string: return lenient_text(value.as_string());
    case Value::Kind::list: {
      nb::list items;
      for (const Value& item : value.as_list()) items.append(to_python(item));
      return items;
    }
    case Value::Kind::dict: {
      nb::dict members;
      for (const auto& [key, member] : value.as_dict()) members[key.c_str()] = to_python(member);
      return members;
    }
    default: return nb::none();
  }
}

}  // namespace kernelry::python
