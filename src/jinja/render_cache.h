// Renders a template once for each set of values that it reads. Sizes travel as uniforms, which templates do not
// read, so a call of a new size finds its text here.
#pragma once

#include <map>
#include <set>

#include "core/lru_cache.h"
#include "core/mutex.h"
#include "jinja/render.h"

namespace kernelry::jinja {

class RenderCache {
 public:
  // Functions outside `pure` may look into their caller's scope, so a template that names one is not cached.
  // `annotate` must be the same in all calls.
  std::string render(const Template& main, const Scope& scope, const Scope& pure, const Loader& loader,
                     bool annotate = false);

 private:
  // A name and the literal keys that follow it: `piece.a.width` or `outputs[0]`.
  using Path = List;

  // All that the files may read that have ever been loaded for one main template.
  struct Reads {
    std::set<const Template*> files;
    std::map<std::string, Path> paths;
  };

  static void collect(const Body& body, Reads& reads);
  static void collect(const Node& node, Reads& reads);
  // Empty when the text cannot be cached.
  static std::string key_of(const Template& main, const Reads& reads, const Scope& scope, const Scope& pure);

  Mutex mutex_;
  std::map<const Template*, Reads> reads_;
  LruCache<std::string> texts_{128};
};

}  // namespace kernelry::jinja
