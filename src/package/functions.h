// The functions that manifests and templates can call: the format's own, and those that families add.
#pragma once

#include "jinja/scope.h"

namespace kernelry {

// A family defines one of these at namespace scope to offer its C++ to manifests.
struct ManifestFunction {
  ManifestFunction(std::string_view name, jinja::Function function);
};

// The format's own, above the language's built-ins. They depend on their arguments alone.
const jinja::Scope& format_scope();

// The part of those that works on shapes.
Dict shape_functions();

// All of them.
const jinja::Scope& function_scope();

}  // namespace kernelry
