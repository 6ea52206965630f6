// kernelry._core: the C++ classes, which the Python package wraps.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "calls.h"
#include "cancellation.h"
#include "cases.h"
#include "core/storage.h"
#include "core/text.h"
#include "core/warn.h"
#include "generate.h"
#include "jinja/render.h"
#include "kernelry/kernelry.h"
#include "package/bundle.h"
#include "package/functions.h"
#include "package/package.h"
#include "session.h"

namespace kernelry::python {
namespace {

nb::object output_key(const Kernel& kernel, const std::string& name) {
  const auto index = find_port(kernel.package().outputs, name, "y");
  return index ? nb::cast(port_at(kernel.package().outputs, *index, "outputs").key) : nb::none();
}

nb::object copy_to_numpy(const Tensor& tensor) {
  const Tensor copy = host_tensor({tensor.dtype(), tensor.shape()});
  without_gil([&] { tensor.read(writable(copy)); });
  return as_numpy(copy);
}

// For comparing the template language with Jinja2's.
std::string render(const std::string& name, nb::handle files, nb::handle names) {
  std::map<std::string, jinja::Template> templates;
  for (const auto& [file, text] : to_dict(files, "files"))
    templates[file] = jinja::parse_template(file, text.as_string());
  const jinja::Loader loader = [&](const std::string& file) -> const jinja::Template& {
    if (!templates.contains(file)) fail("there is no file {}", file);
    return templates.at(file);
  };
  return jinja::render(loader(name), jinja::Scope(&function_scope(), to_dict(names, "names")), loader);
}

void define_error(nb::module_& module) {
  PyObject* type = PyErr_NewException("kernelry.Error", PyExc_Exception, nullptr);
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* error_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          PyErr_SetObject(static_cast<PyObject*>(error_type), lenient_text(error.what()).ptr());
        } catch (const std::bad_alloc&) {
          PyErr_SetString(static_cast<PyObject*>(error_type), "out of memory");
        }
      },
      type);
}

void define_tensor(nb::module_& module) {
  nb::class_<Tensor> tensor(module, "Tensor", "An array on a device. It comes from Device.tensor() or from a call.");
  tensor.attr("__module__") = "kernelry";
  tensor.def_prop_ro("shape", [](const Tensor& self) { return nb::tuple(to_python(self.shape())); })
      .def_prop_ro("dtype", [](const Tensor& self) { return std::string(name_of(self.dtype())); })
      .def("numpy", copy_to_numpy, "A copy on the host. Waits for the device.")
      .def("__array__", [](const Tensor& self, const nb::args&, const nb::kwargs&) { return copy_to_numpy(self); })
      .def("__repr__", [](const Tensor& self) {
        return formatted("<kernelry.Tensor {} {} on {}>", name_of(self.dtype()), to_string(self.shape()),
                         self.on_host() ? "cpu" : "webgpu");
      });
}

void define_device(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def(
          "__init__",
          [](Device* self, nb::handle kind, int threads, nb::handle isa, nb::handle limits, const nb::bytes& tuning) {
            new (self) Device(text_of(kind, "the device"), {threads, std::string(text_of(isa, "isa")),
                                                            std::string(text_of(limits, "limits")), tuning.c_str()});
          },
          nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def_static(
          "shared", [](nb::handle kind) { return Device::shared(text_of(kind, "the device")); }, nb::arg().none())
      .def("info", [](const Device& self) { return to_python(self.info()); })
      .def("shaders_compiled", &Device::shaders_compiled, nb::call_guard<nb::gil_scoped_release>())
      .def("synchronize", &Device::synchronize, nb::call_guard<nb::gil_scoped_release>())
      .def(
          "tensor",
          [](const Device& self, nb::handle object) {
            const BorrowedArray array(object, "the array", false);
            return without_gil([&] { return self.tensor(array.view()); });
          },
          nb::arg().none());
}

// With a `bundle`, `name` is only where it comes from.
void construct_kernel(Kernel* self, nb::handle name, nb::handle bundle, const Device& device, int version, bool verify,
                      nb::handle expected) {
  const std::string place(text_of(name, "the operator's name"));
  const LoadOptions options{version, verify,
                            expected.is_none() ? "" : std::string(text_of(expected, "expected_op_id"))};
  if (bundle.is_none()) return void(new (self) Kernel(get_kernel(place, device, options)));
  const auto bytes = nb::cast<nb::bytes>(bundle);
  new (self) Kernel(package_in_bundle(place, {bytes.c_str(), bytes.size()}, options), device);
}

// A filter that turns the warning into an exception cannot stop the core.
void warn_in_python(const std::string& text) {
  const nb::gil_scoped_acquire acquired;
  try {
    nb::module_::import_("warnings")
        .attr("warn")(lenient_text(text), nb::module_::import_("kernelry").attr("TuningWarning"), 2);
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("kernelry");
  }
}

void define_kernel(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Kernel> kernel(module, "Kernel");
  define_calls(module, kernel);
  kernel.def("__init__", construct_kernel, any, any, nb::arg(), nb::arg(), nb::arg(), any)
      .def("output_key", output_key)
      .def("bench_names", bench_names)
      .def("bench_case", bench_case)
      .def("name", &Kernel::name)
      .def("variants", &Kernel::variants);
}

}  // namespace

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // tensors that a program still holds at exit are no fault
  define_error(module);
  define_tensor(module);
  define_device(module);
  define_kernel(module);
  define_session(module);
  define_generation(module);
  define_cancellation(module);
  module.def("list_kernels", list_kernels);
  module.def("instruction_sets", instruction_sets);
  module.def("devices", [] { return to_python(describe_devices()); });
  module.def("files_to_fetch", [](const std::string& place, const nb::bytes& bundle, bool verify) {
    return files_to_fetch(place, {bundle.c_str(), bundle.size()}, verify);
  });
  module.def("render", render);
  on_warning(warn_in_python);
}

}  // namespace kernelry::python
