// The syntax tree of a template, read as Jinja reads it with trim_blocks and lstrip_blocks.
#pragma once

#include "jinja/parser.h"

namespace kernelry::jinja {

struct Statement {
  enum class Kind : uint8_t {
    text,     // names[0] is the text
    print,    // expressions[0]
    branch,   // a body for each of the expressions, then perhaps the `else` body
    loop,     // names are the targets; expressions are the sequence and perhaps a filter
    set,      // names are the target, or a namespace and its member; from expressions[0] or from bodies[0]
    macro,    // names are its own and the parameters'; expressions are their defaults
    include,  // expressions[0] is the file
    import,   // likewise; names are the macros to take
  };
  Kind kind = Kind::text;
  int line = 0;
  std::vector<std::string> names;
  std::vector<Node> expressions;
  std::vector<std::vector<Statement>> bodies;
};

using Body = std::vector<Statement>;

struct Template {
  std::string name;
  Body body;
};

// An error starts with the name and the line.
Template parse_template(std::string_view name, std::string_view source);

}  // namespace kernelry::jinja
