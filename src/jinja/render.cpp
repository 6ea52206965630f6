#include "jinja/render.h"

#include <deque>

#include "core/json.h"
#include "core/text.h"
#include "jinja/evaluate.h"
#include "jinja/operators.h"
#include "jinja/origins.h"

namespace kernelry::jinja {
namespace {

// Loop turns and macro calls in one rendering. The largest built-in shader takes a few thousand.
constexpr int64_t kMaxSteps = 1'000'000;

// An error that already starts with its file and line.
class Located : public Error {
 public:
  using Error::Error;
};

class Renderer {
 public:
  Renderer(const Loader& loader, bool annotate) : loader_(&loader), annotate_(annotate) {}

  std::string render(const Template& main, const Scope& scope) && {
    run_file(main, scope, result_);
    return annotate_ ? with_origins(result_, origins_) : std::move(result_);
  }

 private:
  void run_file(const Template& file, const Scope& parent, std::string& out) {
    run(file, file.body, file_scope(parent), out);
  }

  // What a macro gives has the origin of the tag that prints it.
  void write(const Template& file, const Statement& statement, const std::string& text, std::string& out) {
    if (annotate_ && &out == &result_ && !text.empty())
      origins_.push_back({out.size(), file.name, statement.line, statement.kind == Statement::Kind::text});
    out += text;
  }

  // Macros point to the scope that they were defined in, so the scopes of files live until the end.
  Scope& file_scope(const Scope& parent) {
    file_scopes_.emplace_back(&parent).make_lenient();
    return file_scopes_.back();
  }

  void run(const Template& file, const Body& body, Scope& scope, std::string& out) {
    if (++steps_ > kMaxSteps) fail("the template takes more than {} steps", kMaxSteps);
    if (++depth_ > kMaxNesting) fail("blocks, macros and includes nest more than {} deep", kMaxNesting);
    for (const Statement& statement : body) {
      try {
        execute(file, statement, scope, out);
        check_text_size(out.size());
      } catch (const Located&) {
        throw;
      } catch (const Error& error) {
        throw Located(formatted("{}:{}: {}", file.name, statement.line, error.what()));
      }
    }
    --depth_;
  }

  void execute(const Template& file, const Statement& statement, Scope& scope, std::string& out) {
    switch (statement.kind) {
      case Statement::Kind::text: write(file, statement, statement.names[0], out); break;
      case Statement::Kind::print:
        write(file, statement, to_text(evaluate(statement.expressions[0], scope)), out);
        break;
      case Statement::Kind::branch: branch(file, statement, scope, out); break;
      case Statement::Kind::loop: loop(file, statement, scope, out); break;
      case Statement::Kind::set: set(file, statement, scope); break;
      case Statement::Kind::macro: define(file, statement, scope); break;
      case Statement::Kind::include: run_file(load(statement, scope), scope, out); break;
      case Statement::Kind::import: import(statement, scope); break;
    }
  }

  const Template& load(const Statement& statement, const Scope& scope) const {
    return (*loader_)(evaluate(statement.expressions[0], scope).as_string());
  }

  void branch(const Template& file, const Statement& statement, Scope& scope, std::string& out) {
    size_t taken = 0;
    while (taken < statement.expressions.size() && !evaluate(statement.expressions[taken], scope).truthy()) ++taken;
    if (taken < statement.bodies.size()) run(file, statement.bodies[taken], scope, out);
  }

  static Scope turn_scope(const Statement& loop, const Scope& parent, const Value& item) {
    if (loop.names.size() == 1) return Scope(&parent, {{loop.names[0], item}});
    if (item.as_list().size() != loop.names.size()) fail("cannot unpack {} into {}", to_json(item), join(loop.names));
    Scope scope(&parent);
    for (size_t i = 0; i < loop.names.size(); ++i) scope.set(loop.names[i], item.as_list()[i]);
    return scope;
  }

  void loop(const Template& file, const Statement& statement, Scope& scope, std::string& out) {
    List items = iterate(evaluate(statement.expressions[0], scope));
    steps_ += std::ssize(items);
    if (statement.expressions.size() > 1) {
      std::erase_if(items, [&](const Value& item) {
        return !evaluate(statement.expressions[1], turn_scope(statement, scope, item)).truthy();
      });
    }
    ++inner_scopes_;
    for (size_t i = 0; i < items.size(); ++i) {
      Scope turn = turn_scope(statement, scope, items[i]);
      const size_t count = items.size();
      turn.set("loop", Dict{{"index0", i},
                            {"index", i + 1},
                            {"first", i == 0},
                            {"last", i + 1 == count},
                            {"length", count},
                            {"revindex", count - i},
                            {"revindex0", count - i - 1}});
      run(file, statement.bodies[0], turn, out);
    }
    --inner_scopes_;
    if (items.empty() && statement.bodies.size() > 1) run(file, statement.bodies[1], scope, out);
  }

  void set(const Template& file, const Statement& statement, Scope& scope) {
    std::string captured;
    if (!statement.bodies.empty()) run(file, statement.bodies[0], scope, captured);
    Value value = statement.bodies.empty() ? evaluate(statement.expressions[0], scope) : Value(captured);
    if (statement.names.size() == 1) return scope.set(statement.names[0], std::move(value));
    auto* names = dynamic_cast<Namespace*>(scope.find(statement.names[0]).object());
    if (names == nullptr) fail("{} is not a namespace", statement.names[0]);
    assign(names->members, statement.names[1], std::move(value));
  }

  void define(const Template& file, const Statement& macro, Scope& scope) {
    // It could outlive the scope of a loop's turn or of a call, through a namespace.
    if (inner_scopes_ > 0) fail("a macro cannot be defined inside a loop or another macro");
    scope.set(macro.names[0], callable([this, &file, &macro, &scope](const Arguments& arguments) {
                return Value(call(file, macro, scope, arguments));
              }));
  }

  std::string call(const Template& file, const Statement& macro, const Scope& home, const Arguments& arguments) {
    const std::vector<std::string> parameters(macro.names.begin() + 1, macro.names.end());
    if (arguments.positional.size() > parameters.size()) fail("takes at most {} arguments", parameters.size());
    check_fields(arguments.named, parameters);
    Scope scope(&home);
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Value given = arguments.get(i, parameters[i]);
      scope.set(parameters[i], given.is_defined() ? given : evaluate(macro.expressions[i], scope));
    }
    std::string out;
    ++inner_scopes_;
    run(file, macro.bodies[0], scope, out);
    --inner_scopes_;
    return out;
  }

  void import(const Statement& statement, Scope& scope) {
    const Template& library = load(statement, scope);
    Scope& exported = file_scope(scope);
    std::string ignored;
    run(library, library.body, exported, ignored);
    for (const std::string& name : statement.names) {
      const Value& value = lookup(exported.names(), name);
      if (!value.is_defined()) fail("{} defines no '{}'", library.name, name);
      scope.set(name, value);
    }
  }

  const Loader* loader_;
  bool annotate_;
  std::string result_;
  std::vector<Origin> origins_;
  std::deque<Scope> file_scopes_;
  int64_t steps_ = 0;
  int depth_ = 0;
  int inner_scopes_ = 0;
};

}  // namespace

std::string render(const Template& main, const Scope& scope, const Loader& loader, bool annotate) {
  return Renderer(loader, annotate).render(main, scope);
}

}  // namespace kernelry::jinja
