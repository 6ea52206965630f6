#include "rotary/problem.h"

#include "core/strided.h"
#include "core/text.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::rotary {
namespace {

// The size of a head, which for three axes follows from num_heads or else from the angles.
int64_t head_size_of(const Shape& x, const Value& attrs, int64_t pairs) {
  const int64_t heads = attrs["num_heads"].as_int();
  if (x.rank() == 4) {
    if (heads != 0 && heads != x[1]) refuse("num_heads is {}, but x is {}, with {} heads", heads, to_string(x), x[1]);
    return x[3];
  }
  if (x.rank() != 3) refuse("x is {}, but must have rank 3 or 4", to_string(x));
  if (heads == 0) {
    if (attrs["rotary_embedding_dim"].truthy()) refuse("x has three axes, so rotary_embedding_dim needs num_heads");
    if (pairs == 0 || x[2] % (2 * pairs) != 0)
      refuse("x is {}, which holds no whole heads of {}, twice the last size of cos", to_string(x), 2 * pairs);
    return 2 * pairs;
  }
  if (heads < 0 || x[2] == 0 || x[2] % heads != 0)
    refuse("num_heads is {}, which does not divide the last size of x, {}", heads, to_string(x));
  return x[2] / heads;
}

Strides by_token_and_head(const Strides& s, int64_t head_size) {
  return s.rank() == 4 ? permuted(s, {0, 2, 1, 3}) : Strides{s[0], s[1], s[2] * head_size, s[2]};
}

// Of time, height and width, each as its first pair, its end and its step.
List sections_of(const Value& attrs, int64_t pairs) {
  if (!attrs["mrope_section"].is_defined()) return {Value(Shape{0, pairs, 1})};
  const Shape sizes = attrs["mrope_section"].as_shape();
  const auto fits = [&](int64_t size) { return size >= 0 && size <= pairs; };
  if (sizes.rank() != 3 || !std::ranges::all_of(sizes, fits) || sizes[0] + sizes[1] + sizes[2] != pairs)
    refuse("mrope_section is {}, but must be three sizes that add up to the {} angles", to_string(sizes), pairs);
  if (attrs["mrope_layout"].truthy())
    return {Shape{0, pairs, 1}, Shape{1, std::min(3 * sizes[1], pairs), 3}, Shape{2, std::min(3 * sizes[2], pairs), 3}};
  return {Shape{0, sizes[0], 1}, Shape{sizes[0], pairs - sizes[2], 1}, Shape{pairs - sizes[2], pairs, 1}};
}

Value rotary_problem(const jinja::Arguments& a) {
  const Layout x = layout_of(a[0]["x"]);
  const Shape cos = a[0]["cos"]["shape"].as_shape();
  const Value& positions = a[0]["positionIds"];
  if (const Shape sin = a[0]["sin"]["shape"].as_shape(); sin != cos)
    refuse("cos is {} and sin is {}, but they must have one shape", to_string(cos), to_string(sin));
  if (cos.rank() != (positions.is_defined() ? 2 : 3))
    refuse("cos is {}, but must have rank 2 with positionIds, and rank 3 without", to_string(cos));

  const int64_t size = head_size_of(x.shape, a[1], cos.back());
  const int64_t turned = a[1]["rotary_embedding_dim"].truthy() ? a[1]["rotary_embedding_dim"].as_int() : size;
  if (turned < 0 || turned > size || turned % 2 != 0)
    refuse("{} elements of each head would turn, but that must be even and at most the head's {}", turned, size);
  if (cos.back() != turned / 2)
    refuse("cos is {}, but {} elements of each head turn, which takes {} angles", to_string(cos), turned, turned / 2);
  const Shape shape =
      x.shape.rank() == 4 ? permuted(x.shape, {0, 2, 1, 3}) : Shape{x.shape[0], x.shape[1], x.shape[2] / size, size};

  const List sections = sections_of(a[1], turned / 2);
  Shape tokens = positions.is_defined() ? positions["shape"].as_shape() : axes_of(cos, 0, 2);
  if (sections.size() > 1) {
    if (const Shape planes{3, shape[0], shape[1]}; tokens != planes)
      refuse("positionIds is {}, but must be {}", to_string(tokens), to_string(planes));
    tokens = axes_of(tokens, 1, 3);
  }
  const bool consecutive = a[2].truthy() && tokens.rank() < 2 && tokens.count() == 1;
  if (!consecutive && tokens != Shape{shape[0], shape[1]} && tokens != Shape{1, shape[1]}) {
    refuse("{} {}, but x is {}, with a batch of {} and {} tokens",
           positions.is_defined() ? "positionIds is" : "cos starts with", to_string(tokens), to_string(x.shape),
           shape[0], shape[1]);
  }
  const Strides strides = by_token_and_head(x.strides, size);
  const bool aligned = strides[3] == 1 && (strides[0] | strides[1] | strides[2] | size | turned / 2) % 4 == 0;
  return Dict{{"shape", shape},
              {"xStrides", strides},
              {"aligned", aligned},
              {"yStrides", by_token_and_head(dense_strides(x.shape), size)},
              {"pairs", turned / 2},
              {"interleaved", a[1]["interleaved"].truthy()},
              {"rows", axes_of(cos, 0, cos.rank() - 1).count()},
              {"batchStep", consecutive || tokens[0] == 1 ? 0 : shape[1]},
              {"consecutive", consecutive},
              {"sections", sections},
              {"scale", a[1]["scale"].is_defined() ? a[1]["scale"].as_real() : 1.0},
              {"fault", formatted("positionIds holds {{}}, which {} out of range: cos and sin have {} rows",
                                  consecutive ? "takes a token" : "is", cos[0])}};
}

const ManifestFunction kRotaryProblem("rotaryProblem", rotary_problem);

}  // namespace

Problem Problem::from_value(const Value& value) {
  std::vector<Section> sections;
  for (const Value& section : value["sections"].as_list()) {
    const Shape numbers = section.as_shape();
    sections.push_back({numbers[0], numbers[1], numbers[2]});
  }
  return {value["shape"].as_shape(),   value["xStrides"].as_shape(),  value["yStrides"].as_shape(),
          value["pairs"].as_int(),     value["interleaved"].truthy(), value["rows"].as_int(),
          value["batchStep"].as_int(), value["consecutive"].truthy(), value["fault"].as_string(),
          std::move(sections),         value["scale"].as_real()};
}

}  // namespace kernelry::rotary
