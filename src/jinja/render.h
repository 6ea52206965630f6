// Renders templates.
#pragma once

#include "jinja/scope.h"
#include "jinja/template.h"

namespace kernelry::jinja {

// Finds a template by name, or throws. The result must live until rendering ends.
using Loader = std::function<const Template&(const std::string&)>;

std::string render(const Template& main, const Scope& scope, const Loader& loader);

}  // namespace kernelry::jinja
