#include "cancellation.h"

#include "core/cancellation.h"
#include "kernelry/cancellation.h"

namespace kernelry::python {
namespace {

// Python's handlers run only when it is asked to run them, and only on its main thread.
void run_signal_handlers() {
  thread_local bool may_be_main = true;
  if (!may_be_main) return;  // which spares the others a wait for the GIL
  const nb::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  const nb::object main = nb::module_::import_("threading").attr("main_thread")();
  may_be_main = main.attr("ident").equal(nb::int_(PyThread_get_thread_ident()));
}

}  // namespace

void define_cancellation(nb::module_& module) {
  set_signal_check(run_signal_handlers);
  nb::class_<Cancellation>(module, "Cancellation").def(nb::init<double>()).def("cancel", &Cancellation::cancel);
}

}  // namespace kernelry::python
