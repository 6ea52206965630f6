#include "generate.h"

#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "generate/decoder.h"
#include "generate/sampler.h"
#include "graph/session_model.h"

namespace kernelry::python {
namespace {

using generate::Decoder;
using generate::Sampler;

void feed(Decoder& decoder, const std::vector<int64_t>& tokens) {
  decoder.push(tokens);
  while (decoder.advance()) continue;  // native downloads have arrived when they return
}

}  // namespace

void define_generation(nb::module_& module) {
  const auto released = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<Decoder>(module, "Decoder")
      .def("__init__", [](Decoder* self, const InferenceSession& session,
                          int64_t capacity) { new (self) Decoder(graph::model_of(session), capacity); })
      .def("feed", feed, released)
      .def("logits", [](const Decoder& self) { return as_numpy(self.logits()); })
      .def("length", &Decoder::length)
      .def("in_place", &Decoder::in_place);
  nb::class_<Sampler>(module, "Sampler")
      .def(nb::init<double, int64_t, double, uint64_t>())
      .def("pick", [](Sampler& self, const Decoder& decoder) { return self.pick(decoder.logits().view()); }, released);
}

}  // namespace kernelry::python
