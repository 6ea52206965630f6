#include "package/files.h"

#include <filesystem>

#include "core/files.h"
#include "core/json.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry {
namespace {

constexpr size_t kMaxFileBytes = size_t{4} << 20;
constexpr int kMaxBases = 8;

std::optional<std::string> find_embedded(std::string_view path) {
  const auto files = embedded_files();
  const auto found = std::ranges::find(files, path, &EmbeddedFile::path);
  return found == files.end() ? std::nullopt : std::optional<std::string>(found->text);
}

}  // namespace

std::optional<std::string> PackageFiles::find(const std::string& name) const {
  if (name.starts_with('/') || name.find("..") != std::string::npos) fail("the file '{}' leaves the package", name);
  const std::string path = folder_ + "/" + name;
  std::error_code ignored;
  if (origin_ == Origin::folder && std::filesystem::exists(path, ignored)) return read_file(path, kMaxFileBytes);
  const auto own = embedded() ? find_embedded(path) : std::nullopt;
  return own ? own : find_embedded(name);
}

std::string PackageFiles::read(const std::string& name) const {
  std::optional<std::string> text = find(name);
  if (!text) fail("the package has no file {}", name);
  return std::move(*text);
}

Value PackageFiles::read_json(const std::string& name) const {
  const std::string text = read(name);
  return in_context(name, [&] { return extend(parse_json(text)); });
}

Value PackageFiles::extend(const Value& document, int depth) const {
  const Value& base = lookup(document.as_dict(), "extends");
  if (!base.is_defined()) return document;
  if (depth == kMaxBases) fail("'extends' chains more than {} files", kMaxBases);
  Value inherited = Dict();
  List inherited_variants;
  for (const Value& name : base.is(Value::Kind::list) ? base.as_list() : List{base}) {
    const std::string text = read(name.as_string());
    const Value one = extend(in_context(name.as_string(), [&] { return parse_json(text); }), depth + 1);
    std::ranges::copy(one["variants"].items(), std::back_inserter(inherited_variants));
    inherited = merged(inherited, one);
  }
  if (!inherited_variants.empty()) inherited = merged(inherited, Dict{{"variants", inherited_variants}});
  return merged(inherited, document);
}

std::string PackageFiles::render(const std::string& name, const jinja::Scope& scope) const {
  const jinja::Loader loader = [&](const std::string& file) -> const jinja::Template& { return template_named(file); };
  return rendered_.render(loader(name), scope, format_scope(), loader);
}

const jinja::Template& PackageFiles::template_named(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = templates_.find(name); found != templates_.end()) return found->second;
  return templates_.emplace(name, jinja::parse_template(name, read(name))).first->second;
}

}  // namespace kernelry
