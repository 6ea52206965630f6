#include "package/files.h"

#include <filesystem>

#include "core/files.h"
#include "core/json.h"
#include "core/text.h"
#include "package/blame.h"
#include "package/functions.h"

namespace kernelry {
namespace {

constexpr int kMaxBases = 8;

std::optional<std::string> find_embedded(std::string_view path) {
  const auto files = embedded_files();
  const auto found = std::ranges::find(files, path, &EmbeddedFile::path);
  return found == files.end() ? std::nullopt : std::optional<std::string>(found->text);
}

}  // namespace

void check_file_name(const std::string& name) {
  if (name.starts_with('/') || name.find("..") != std::string::npos) fail("the file '{}' leaves the package", name);
  const auto odd = [](unsigned char letter) { return letter < ' ' || letter == '\\' || letter == ':'; };
  if (name.empty() || std::ranges::any_of(name, odd)) fail("{} cannot be a file's name", to_json(name));
}

std::optional<std::string> PackageFiles::find(const std::string& name) const {
  check_file_name(name);
  if (texts_.contains(name)) return texts_.at(name);
  if (origin_ == Origin::published) return std::nullopt;
  const std::string path = path_of(name);
  std::error_code ignored;
  if (origin_ == Origin::folder && std::filesystem::exists(path, ignored)) return read_file(path, kMaxPackageFileBytes);
  const auto own = embedded() ? find_embedded(path) : std::nullopt;
  return own ? own : find_embedded(name);
}

std::string PackageFiles::read(const std::string& name) const {
  std::optional<std::string> text = find(name);
  if (!text) fail("the package has no file '{}'", name);
  return std::move(*text);
}

std::vector<std::string> PackageFiles::own_names(std::string_view ending) const {
  std::vector<std::string> names;
  for (const auto& [name, text] : texts_) names.push_back(name);
  if (origin_ == Origin::folder) {
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) names.push_back(entry.path().filename());
  }
  std::erase_if(names, [&](const std::string& name) { return !name.ends_with(ending) || name.starts_with('.'); });
  return names;
}

Value PackageFiles::read_json(const std::string& name) const {
  const std::string text = in_context(folder_, [&] { return read(name); });
  return blaming(*this, name, Blame::file, [&] { return extend(parse_json(text)); });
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
  return rendered_.render(loader(name), scope, format_scope(), loader, !embedded());
}

const jinja::Template& PackageFiles::template_named(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = templates_.find(name); found != templates_.end()) return found->second;
  return templates_.emplace(name, jinja::parse_template(name, read(name))).first->second;
}

}  // namespace kernelry
