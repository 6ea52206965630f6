// The declarations of a shader that is known to compile. Expressions stay text.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kernelry::webgpu {

// Words and single signs, as parts of the shader's text. Reaching past them throws, should the syntax be misread.
class Tokens {
 public:
  Tokens() = default;
  explicit Tokens(std::span<const std::string_view> all) : all_(all) {}

  size_t size() const { return all_.size(); }
  bool empty() const { return all_.empty(); }
  auto begin() const { return all_.begin(); }
  auto end() const { return all_.end(); }

  std::string_view operator[](size_t index) const { return after(index).first(1).all_[0]; }
  Tokens first(size_t count) const { return Tokens(all_.first(checked(count))); }
  Tokens after(size_t count) const { return Tokens(all_.subspan(checked(count))); }

 private:
  size_t checked(size_t count) const;

  std::span<const std::string_view> all_;
};

std::string_view text_of(Tokens tokens);

// What stands between the commas inside the bracket that `tokens` starts with.
std::vector<Tokens> items_in(Tokens tokens);

// A variable, a parameter or a member.
struct Declared {
  Tokens attributes;
  std::string_view name;
  Tokens type;
};

class WgslOutline {
 public:
  struct Function {
    Tokens attributes;
    Tokens parameter_list;  // from its bracket on
    Tokens body;
    std::vector<Declared> parameters;
  };

  explicit WgslOutline(std::string_view wgsl);
  WgslOutline(const WgslOutline&) = delete;
  WgslOutline& operator=(const WgslOutline&) = delete;

  Tokens without_aliases(Tokens type) const;
  // None unless it is a struct.
  std::span<const Declared> members_of(Tokens type) const;
  // The words in that function, and in all that it calls.
  std::set<std::string_view> words_from(std::string_view function) const;

  std::vector<Declared> workgroup_variables;
  std::map<std::string_view, Function> functions;
  bool has_overrides = false;

 private:
  // Gives the count of its tokens.
  size_t take_declaration(Tokens rest);

  std::vector<std::string_view> tokens_;
  std::map<std::string_view, Tokens> aliases_;
  std::map<std::string_view, std::vector<Declared>> structs_;
};

}  // namespace kernelry::webgpu
