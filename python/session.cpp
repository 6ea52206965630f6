#include "session.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <forward_list>

#include "arrays.h"
#include "core/text.h"
#include "kernelry/session.h"

namespace kernelry::python {
namespace {

// A run's feeds in C++ terms. It keeps the arrays in place.
struct Feeds {
  explicit Feeds(const nb::dict& given) {
    for (const auto [name, object] : given) {
      const std::string_view key = text_of(name, "an input's name");
      const bool resident = nb::isinstance<Tensor>(object);
      on_device = on_device || resident;
      if (resident) arguments.push_back({key, nb::cast<const Tensor&>(object)});
      if (!resident)
        arguments.push_back({key, arrays.emplace_front(object, formatted("the input '{}'", key), false).view()});
    }
  }

  std::forward_list<BorrowedArray> arrays;
  std::vector<Argument> arguments;
  bool on_device = false;
};

void construct(InferenceSession* self, const nb::bytes& model, bool is_path, const Device& device, bool optimize,
               bool fallback, const std::vector<nb::bytes>& packages) {
  const std::string_view bytes(model.c_str(), model.size());
  SessionOptions options{optimize, fallback};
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

nb::list run(const InferenceSession& session, const std::vector<std::string>& names, const nb::dict& given) {
  const Feeds feeds(given);
  nb::list results;
  for (const Tensor& tensor : without_gil([&] { return session.run(names, feeds.arguments); })) {
    results.append(feeds.on_device ? nb::cast(tensor) : as_numpy(tensor));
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
                               {"shape", info.shape ? Value(*info.shape) : Value(nullptr)}});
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
