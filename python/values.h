// Conversion between Python objects and Values.
#pragma once

#include <nanobind/nanobind.h>

#include "kernelry/value.h"

namespace kernelry::python {

namespace nb = nanobind;

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

// Valid as long as the object. `what` names it in the error for anything but a str.
std::string_view text_of(nb::handle object, std::string_view what);

// Names from files need not be UTF-8; what is not is replaced.
nb::object lenient_text(std::string_view text);

std::string type_name_of(nb::handle object);

Value to_value(nb::handle object, std::string_view what, int depth = 0);
// Empty for None.
Dict to_dict(nb::handle mapping, std::string_view what, int depth = 0);
nb::object to_python(const Value& value);

}  // namespace kernelry::python
