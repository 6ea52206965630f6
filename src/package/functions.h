// The functions that manifests and templates can call: the format's own, and those that families add.
#pragma once

#include "jinja/scope.h"

namespace kernelry {

// A family defines one of these at namespace scope to offer its C++ to manifests.
struct ManifestFunction {
  ManifestFunction(std::string_view name, jinja::Function function);
};

// All of them, above the language's built-ins.
const jinja::Scope& function_scope();

}  // namespace kernelry
