// A second form of a decoder that concatenates its cache. In it the cache has one size, and new rows are written in.
//
// The model is run as if padded on the left, which is how it runs in a batch, so its own mask stays right, with any
// window or bias. But the rows lie at the front of the cache, so the mask's columns are moved there.
#pragma once

#include "graph/preparer.h"

namespace kernelry::graph {

// The form's further inputs, all int64 lists.
inline constexpr std::string_view kFirstNewRow = "first new row";
inline constexpr std::string_view kRowsInUse = "rows in use";     // with the new ones
inline constexpr std::string_view kMaskColumns = "mask columns";  // for each row
// And for each of the model's own caches, of which only the shape is then used, this one.
inline std::string cache_input_for(const std::string& past) { return past + " in place"; }

// None unless each such cache goes to attention and nowhere else. The graph's values keep their numbers.
std::optional<Graph> with_cache_in_place(const Graph& graph, Preparer& cpu);

}  // namespace kernelry::graph
