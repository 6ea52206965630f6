// Renders templates.
#pragma once

#include "jinja/scope.h"
#include "jinja/template.h"

namespace kernelry::jinja {

// Finds a template by name, or throws. The result must live until rendering ends.
using Loader = std::function<const Template&(const std::string&)>;

// For `annotate`, see with_origins().
std::string render(const Template& main, const Scope& scope, const Loader& loader, bool annotate = false);

}  // namespace kernelry::jinja
