#include "plan/narrowing.h"

#include "plan/grid.h"

namespace kernelry {

Dispatch conversion(const Resource& from, const Resource& to, const Resource* fault, const Value& device) {
  constexpr int kThreads = 128;
  static const PackageFiles kFiles(PackageFiles::Origin::embedded, "common");
  std::vector resources{from, to};
  resources[0].name = resources[0].role = "given";
  resources[1].name = resources[1].role = "converted";
  List operands{Dict{{"name", "given"}}, Dict{{"name", "converted"}, {"write", true}}};
  if (fault != nullptr) {
    resources.push_back(*fault);
    operands.emplace_back(Dict{{"name", "fault"}});
  }
  Dispatch dispatch;
  dispatch.id = "convert " + from.name;
  dispatch.workgroups = workgroup_grid(Dict{{"threads", from.count}, {"workgroupSize", kThreads}}, device, false);
  std::string declarations = bind_operands(operands, resources, device, dispatch);
  declarations += bind_uniforms({{"count", from.count}}, dispatch);
  dispatch.wgsl = kFiles.render("convert.wgsl.jinja", jinja::Scope(nullptr, {{"declarations", declarations},
                                                                             {"threads", kThreads},
                                                                             {"given", name_of(from.stored)},
                                                                             {"converted", name_of(to.stored)},
                                                                             {"checked", fault != nullptr}}));
  return dispatch;
}

}  // namespace kernelry
