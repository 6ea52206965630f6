// The filters, tests, methods and global functions of the language itself.
#pragma once

#include "jinja/scope.h"

namespace kernelry::jinja {

// The subject is the first of the arguments.
Value apply_filter(std::string_view name, const Arguments& arguments);
bool apply_test(std::string_view name, const Arguments& arguments);
Value call_method(std::string_view name, const Arguments& arguments);

// `range` and `namespace`: the root of all scopes.
const Scope& builtin_scope();

}  // namespace kernelry::jinja
