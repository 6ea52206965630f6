#include "calls.h"

#include <forward_list>

#include "arrays.h"
#include "core/text.h"
#include "package/package.h"

namespace kernelry::python {
namespace {

// As in axes=[0, 1]. An empty list would otherwise become an array of float64.
bool is_list_of_values(const Package& package, std::string_view key, nb::handle object) {
  if (!nb::isinstance<nb::list>(object) && !nb::isinstance<nb::tuple>(object)) return false;
  const std::optional<size_t> port = find_port(package.inputs, key, "x");
  return port && use_of(package, *port) == Port::Use::values;
}

// A Python call in C++ terms. It keeps the arrays in place.
struct PythonCall {
  PythonCall(const Kernel& kernel, const nb::dict& inputs, nb::handle attrs, nb::handle variant, nb::handle tunables,
             nb::handle outputs, int opset) {
    options.opset = opset;
    try {
      arguments.reserve(inputs.size());
      for (const auto [key, object] : inputs) add_input(kernel.package(), text_of(key, "a key"), object);
      options.attrs = to_dict(attrs, "attrs");
      options.tunables = to_dict(tunables, "tunables");
      if (!variant.is_none()) options.variant = text_of(variant, "variant");
      if (!outputs.is_none()) add_outputs(kernel.package(), outputs);
    } catch (const Error& error) {
      fail("{}: {}", kernel.name(), error.what());
    }
  }

  void add_input(const Package& package, std::string_view key, nb::handle object) {
    if (object.is_none()) return;
    if (nb::isinstance<Tensor>(object)) {
      arguments.push_back({key, nb::cast<const Tensor&>(object)});
      on_device = true;
    } else if (PyFloat_CheckExact(object.ptr()) || nb::isinstance<nb::int_>(object) ||
               nb::isinstance<nb::str>(object) || package.manifest["args"][key].is_defined() ||
               is_list_of_values(package, key, object)) {
      arguments.push_back({key, to_value(object, key)});
    } else {
      arguments.push_back({key, arrays.emplace_front(object, key, false).view()});
    }
  }

  void add_outputs(const Package& package, nb::handle outputs) {
    if (!nb::isinstance<nb::dict>(outputs)) fail("outputs must be a dict, not {}", type_name_of(outputs));
    for (const auto [name, object] : nb::borrow<nb::dict>(outputs)) {
      const std::string_view key = text_of(name, "a key");
      if (object.is_none()) {
        options.wanted.emplace_back(key);
        continue;
      }
      if (nb::isinstance<nb::dict>(object)) {
        options.declared.emplace_back(key, to_value(object, key));
        continue;
      }
      const size_t index = output_index(package, key);
      destinations.resize(std::max(destinations.size(), index + 1));
      destinations[index] = nb::borrow(object);
      if (nb::isinstance<Tensor>(object)) {
        options.outputs.push_back({key, nb::cast<const Tensor&>(object)});
        on_device = true;
      } else {
        const View& view = arrays.emplace_front(object, key, true).view();
        options.outputs.push_back({key, MutableView(const_cast<void*>(view.data), view)});
      }
    }
  }

  std::forward_list<BorrowedArray> arrays;
  std::vector<Argument> arguments;
  CallOptions options;
  std::vector<nb::object> destinations;  // by port
  bool on_device = false;
};

// Fills `results` under the outputs' call keys.
void hand_over(const Results& computed, const PythonCall& call, const nb::dict& results) {
  for (size_t i = 0; i < computed.tensors().size(); ++i) {
    const Tensor& tensor = computed.tensors()[i];
    if (!tensor.storage()) continue;
    nb::object result = i < call.destinations.size() ? call.destinations[i] : nb::object();
    if (!result.is_valid()) result = call.on_device ? nb::cast(tensor) : as_numpy(tensor);
    results[computed.key(i).c_str()] = result;
  }
}

void call(const Kernel& kernel, const nb::dict& results, const nb::dict& inputs, nb::handle attrs, nb::handle variant,
          nb::handle tunables, nb::handle outputs, int opset) {
  const PythonCall call(kernel, inputs, attrs, variant, tunables, outputs, opset);
  hand_over(without_gil([&] { return kernel(call.arguments, call.options); }), call, results);
}

struct PythonBoundCall {
  PythonBoundCall(const Kernel& kernel, const nb::dict& inputs, nb::handle attrs, nb::handle variant,
                  nb::handle tunables, nb::handle outputs, int opset)
      : call(std::make_unique<PythonCall>(kernel, inputs, attrs, variant, tunables, outputs, opset)),
        bound(without_gil([&] { return kernel.bind(call->arguments, call->options); })) {}

  void start() const {
    without_gil([&] { bound.start(); });
  }
  void wait(const nb::dict& results) const {
    hand_over(without_gil([&] { return bound.wait(); }), *call, results);
  }

  std::unique_ptr<const PythonCall> call;
  BoundCall bound;
};

nb::object explain(const Kernel& kernel, const nb::dict& inputs, nb::handle attrs, nb::handle variant,
                   nb::handle tunables, nb::handle outputs, int opset) {
  const PythonCall call(kernel, inputs, attrs, variant, tunables, outputs, opset);
  return to_python(kernel.explain(call.arguments, call.options));
}

}  // namespace

void define_calls(nb::module_& module, nb::class_<Kernel>& kernel) {
  const auto any = nb::arg().none();
  kernel.def("call", call, nb::arg(), nb::arg(), any, any, any, any, nb::arg())
      .def("explain", explain, nb::arg(), any, any, any, any, nb::arg());
  nb::class_<PythonBoundCall>(module, "BoundCall")
      .def(nb::init<const Kernel&, const nb::dict&, nb::handle, nb::handle, nb::handle, nb::handle, int>(), nb::arg(),
           nb::arg(), any, any, any, any, nb::arg())
      .def("start", &PythonBoundCall::start)
      .def("wait", &PythonBoundCall::wait);
}

}  // namespace kernelry::python
