#include "session.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <forward_list>

#include "arrays.h"
#include "core/text.h"
#include "kernelry/sequence.h"
#include "kernelry/session.h"
#include "plan/backend.h"

namespace kernelry::python {
namespace {

// A run's feeds in C++ terms. It keeps the arrays in place.
struct Feeds {
  // A list is a sequence, and None an optional without a value.
  explicit Feeds(const nb::dict& given) {
    for (const auto [name, object] : given) {
      const std::string_view key = text_of(name, "an input's name");
      if (!nb::isinstance<nb::list>(object)) {
        arguments.push_back(object.is_none() ? Argument{key, make_nothing()} : argument_of(key, object));
        continue;
      }
      std::vector<Tensor> items;
      for (const nb::handle item : object) items.push_back(tensor_of(argument_of(key, item)));
      const DType dtype = items.empty() ? DType::float32 : items[0].dtype();
      arguments.push_back(
          {key, naming([&] { return formatted("the input '{}'", key); }, [&] { return make_sequence(dtype, items); })});
    }
  }

  Argument argument_of(std::string_view key, nb::handle object) {
    if (!nb::isinstance<Tensor>(object))
      return {key, arrays.emplace_front(object, formatted("the input '{}'", key), false).view()};
    on_device = true;
    return {key, nb::cast<const Tensor&>(object)};
  }

  std::forward_list<BorrowedArray> arrays;
  std::vector<Argument> arguments;
  bool on_device = false;
};

nb::object result_of(const Tensor& tensor, bool on_device) {
  if (is_nothing(tensor)) return nb::none();
  if (!is_sequence(tensor)) return on_device ? nb::cast(tensor) : as_numpy(tensor);
  nb::list items;
  for (const Tensor& item : items_of(tensor)) items.append(result_of(item, on_device));
  return items;
}

void construct(InferenceSession* self, const nb::bytes& model, bool is_path, const Device& device, bool optimize,
               bool fallback, const std::vector<nb::bytes>& packages, const std::vector<Kernel>& kernels) {
  const std::string_view bytes(model.c_str(), model.size());
  SessionOptions options{optimize, fallback, {}, kernels};
  for (const nb::bytes& folder : packages) options.packages.emplace_back(folder.c_str(), folder.size());
  const std::shared_ptr<const void> owner(nb::bytes(model).release().ptr(), [](PyObject* object) {
    const nb::gil_scoped_acquire acquired;
    Py_DECREF(object);
  });
  without_gil([&] {
    new (self) InferenceSession(is_path ? InferenceSession(std::string(bytes), device, options)
                                        : InferenceSession::from_bytes(bytes, device, options, owner));
  });
}

nb::list run(const InferenceSession& session, const std::vector<std::string>& names, const nb::dict& given,
             const nb::dict& memory) {
  Feeds feeds(given);
  std::vector<Destination> bound;
  for (const auto [name, object] : memory) {
    const std::string_view key = text_of(name, "an output's name");
    if (nb::isinstance<Tensor>(object)) {
      bound.push_back({key, nb::cast<const Tensor&>(object)});
      continue;
    }
    const View& view = feeds.arrays.emplace_front(object, formatted("the output '{}'", key), true).view();
    bound.push_back({key, MutableView(const_cast<void*>(view.data), view)});
  }
  nb::list results;
  for (const Tensor& tensor : without_gil([&] { return session.run(names, feeds.arguments, bound); })) {
    const std::string& name = names.empty() ? session.get_outputs()[results.size()].name : names[results.size()];
    if (memory.contains(name.c_str())) {
      results.append(memory[name.c_str()]);
    } else {
      results.append(result_of(tensor, feeds.on_device && bound.empty()));
    }
  }
  return results;
}

nb::object profile(const InferenceSession& session, const nb::dict& given, double seconds) {
  const Feeds feeds(given);
  return to_python(without_gil([&] { return session.profile(feeds.arguments, seconds); }));
}

// The inputs, the outputs, and the inputs that have defaults.
nb::object terminals(const InferenceSession& session) {
  List all;
  for (const auto* infos : {&session.get_inputs(), &session.get_outputs(), &session.get_overridable_initializers()}) {
    List listed;
    for (const TensorInfo& info : *infos) {
      listed.emplace_back(Dict{{"name", info.name},
                               {"dtype", name_of(info.dtype)},
                               {"shape", info.shape ? Value(*info.shape) : Value(nullptr)},
                               {"sequence", info.sequence},
                               {"optional", info.optional}});
    }
    all.emplace_back(listed);
  }
  return to_python(all);
}

}  // namespace

void define_session(nb::module_& module) {
  nb::class_<InferenceSession>(module, "Session")
      .def("__init__", construct)
      .def("run", run)
      .def("profile", profile)
      .def("terminals", terminals)
      .def("nodes", [](const InferenceSession& self) { return to_python(self.nodes()); })
      .def("warnings", [](const InferenceSession& self) {
        return to_python(List(self.warnings().begin(), self.warnings().end()));
      });
}

}  // namespace kernelry::python
