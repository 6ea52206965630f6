#include "jinja/render_cache.h"

#include <optional>

#include "jinja/operators.h"

namespace kernelry::jinja {
namespace {

std::optional<List> path_of(const Node& node) {
  if (node.kind == Node::Kind::name) return List{node.text};
  if (node.kind != Node::Kind::index || node.children[1].kind != Node::Kind::literal) return std::nullopt;
  std::optional<List> path = path_of(node.children[0]);
  if (path) path->push_back(node.children[1].value);
  return path;
}

// As far as the path leads through dicts and lists.
Value value_at(const List& path, const Scope& scope) {
  Value value = scope.find(path[0].as_string());
  for (size_t i = 1; i < path.size(); ++i) {
    const bool member = value.is(Value::Kind::dict) && path[i].is(Value::Kind::string);
    if (!member && !(value.is(Value::Kind::list) && path[i].is(Value::Kind::integer))) break;
    value = element(value, path[i]);
  }
  return value;
}

}  // namespace

void RenderCache::collect(const Node& node, Reads& reads) {
  if (const std::optional<List> path = path_of(node)) {
    reads.paths.emplace(to_json(*path), *path);
    return;
  }
  for (const Node& child : node.children) collect(child, reads);
  // A method reads all of its object.
  if (node.kind == Node::Kind::call && node.children[0].kind == Node::Kind::index) {
    collect(node.children[0].children[0], reads);
  }
}

void RenderCache::collect(const Body& body, Reads& reads) {
  for (const Statement& statement : body) {
    for (const Node& expression : statement.expressions) collect(expression, reads);
    for (const Body& inner : statement.bodies) collect(inner, reads);
  }
}

std::string RenderCache::key_of(const Template& main, const Reads& reads, const Scope& scope, const Scope& pure) {
  std::string key;
  append_bytes(key, reinterpret_cast<uintptr_t>(&main));
  append_bytes(key, reads.paths.size());
  for (const auto& [spelling, path] : reads.paths) {
    const Value value = value_at(path, scope);
    if (value.object() != nullptr && value.object() != pure.find(path[0].as_string()).object()) return "";
    append_value(key, value);
  }
  return key;
}

std::string RenderCache::render(const Template& main, const Scope& scope, const Scope& pure, const Loader& loader,
                                bool annotate) {
  const std::scoped_lock lock(mutex_);
  Reads& reads = reads_[&main];
  if (const std::string* text = texts_.find(key_of(main, reads, scope, pure))) return *text;
  const auto noted = [&](const Template* file) {
    if (reads.files.insert(file).second) collect(file->body, reads);
    return file;
  };
  const Loader noting = [&](const std::string& name) -> const Template& { return *noted(&loader(name)); };
  const std::string text = jinja::render(*noted(&main), scope, noting, annotate);
  const std::string key = key_of(main, reads, scope, pure);
  return key.empty() ? text : texts_.insert(key, text);
}

}  // namespace kernelry::jinja
