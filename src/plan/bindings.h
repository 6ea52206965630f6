// Binds what a pass of spec 1.0 lists as its `bindings`, and declares it in WGSL.
#pragma once

#include "plan/resources.h"

namespace kernelry {

// Whether it is of an optional port that the call leaves out. It then drops out.
bool is_absent(const Value& binding, const Value& present);

// Adds to the dispatch and returns the declarations.
std::string bind_listed(const List& bindings, const std::vector<Resource>& resources, const jinja::Scope& scope,
                        Dispatch& dispatch);

}  // namespace kernelry
