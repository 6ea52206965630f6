// presentOperands(names, present): the operands of a pass for those of the ports that a call has.
#include "package/functions.h"

namespace kernelry {
namespace {

const ManifestFunction kPresentOperands("presentOperands", [](const jinja::Arguments& a) {
  List operands;
  for (const Value& name : a[0].as_list()) {
    if (a[1][name.as_string()] != false) operands.emplace_back(Dict{{"name", name}});
  }
  return operands;
});

}  // namespace
}  // namespace kernelry
