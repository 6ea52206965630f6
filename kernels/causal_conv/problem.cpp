// causalConvProblem(shapes, attrs, present): the problem, its numbers alone as "uniforms", the outputs' "shapes" and
// the "fault". Attributes that an operator lacks count as their defaults.
#include "causal_conv/problem.h"

#include "common/spans.h"
#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "package/functions.h"

namespace kernelry::causal_conv {
namespace {

class Lowering {
 public:
  explicit Lowering(const jinja::Arguments& a) : shapes_(a[0]), attrs_(a[1]), x_(a[0]["input"].as_shape()), y_(x_) {
    p_.ragged = shapes_["cumulative_sequence_length"].is_defined();
    p_.activated = attrs_["activation"] != "none";
    p_.ragged ? read_ragged_input() : read_input();
    read_weights();
    read_state();
    captured_ = {p_.batch, attribute("state_update_capacity"), p_.channels};
    if (a[2]["state_update"].truthy()) p_.capacity = captured_[1];
  }

  Value value() const {
    const Dict fields = to_fields(p_);
    return merged(fields, Dict{{"uniforms", fields},
                               {"shapes", List{y_, state_, captured_}},
                               {"fault", offsets_fault("cumulative_sequence_length", p_.tokens)}});
  }

 private:
  int64_t attribute(std::string_view name, int64_t absent = 0) const { return merged(absent, attrs_[name]).as_int(); }

  void expect(std::string_view port, const Shape& wanted) const {
    if (!shapes_[port].is_defined() || shapes_[port].as_shape() == wanted) return;
    refuse("{} is {}, but must be {} for an input of {}", port, to_string(shapes_[port].as_shape()), to_string(wanted),
           to_string(x_));
  }

  void read_ragged_input() {
    p_.batch = shapes_["cumulative_sequence_length"].as_shape()[0] - 1;
    if (p_.batch < 1) refuse("cumulative_sequence_length must have at least two elements");
    p_.tokens = x_[0];
    p_.channels = p_.x_step = p_.y_step = x_[1];
    p_.x_channel = p_.y_channel = 1;
    if (shapes_["capture_count"].is_defined() != (attribute("state_update_capacity") > 0))
      refuse("capture_count must be given if, and only if, state_update_capacity is positive");
    expect("capture_count", {p_.batch});
  }

  void read_input() {
    const bool last = attribute("channels_last") != 0;
    if (x_.rank() < 3 || (x_.rank() > 3 && !last))
      refuse("input is {}, but must be {}", to_string(x_), last ? "[batch, length, ...]" : "[batch, channels, length]");
    const bool extended = attribute("input_channels") != 0 || attribute("input_channel_offset") != 0 ||
                          attribute("state_length") != 0 || attribute("state_update_capacity") != 0 ||
                          attribute("state_channels_last", -1) != -1;
    if (extended && (!last || x_.rank() != 3 || attribute("state_window") != 0)) {
      refuse(
          "a slice of the channels, a state of another shape and state_update need channels_last, three axes and no "
          "state_window");
    }
    const int64_t length = x_[last ? 1 : 2];
    const int64_t width = last ? axes_of(x_, 2, x_.rank()).count() : x_[1];
    p_.batch = x_[0];
    p_.tokens = checked_multiply(p_.batch, length);
    p_.x_start = attribute("input_channel_offset");
    p_.channels = attribute("input_channels") != 0 ? attribute("input_channels") : width;
    if (p_.x_start < 0 || p_.channels < 0 || p_.x_start > width - p_.channels)
      refuse("{} channels from {} on are not among the input's {}", p_.channels, p_.x_start, width);
    if (extended) y_[2] = p_.channels;
    p_.x_batch = checked_multiply(length, width);
    p_.y_batch = length * p_.channels;
    p_.x_step = last ? width : 1;
    p_.y_step = last ? p_.channels : 1;
    p_.x_channel = p_.y_channel = last ? 1 : length;
  }

  void read_weights() {
    p_.taps = shapes_["weight"].as_shape()[2];
    p_.dilation = attribute("dilation");
    if (p_.taps < 1 || p_.dilation < 1)
      refuse("weight has {} taps and dilation is {}, but both must be positive", p_.taps, p_.dilation);
    if (p_.taps == 1) p_.dilation = 1;
    expect("weight", {p_.channels, 1, p_.taps});
    expect("bias", {p_.channels});
  }

  void read_state() {
    const int64_t reach = checked_multiply(p_.taps - 1, p_.dilation);
    p_.history = attribute("state_length") != 0 ? attribute("state_length") : reach;
    if (p_.history < reach) refuse("state_length is {}, but the taps reach {} back", p_.history, reach);
    const int64_t layout = attribute("state_channels_last", -1);
    const bool last = (layout < 0 ? attribute("channels_last") : layout) != 0;
    if (attribute("state_window") > 0) state_.push_back(p_.slots = attribute("state_window"));
    state_.push_back(p_.batch);
    state_.push_back(last ? p_.history : p_.channels);
    for (const int64_t size : last ? axes_of(y_, 2, y_.rank()) : Shape{p_.history}) state_.push_back(size);
    p_.state_step = last ? p_.channels : 1;
    p_.state_channel = last ? 1 : p_.history;
    expect("past_state", state_);
    expect("initial_state", state_);
  }

  Value shapes_;
  Value attrs_;
  Shape x_;
  Shape y_;
  Shape state_;
  Shape captured_;
  Problem p_;
};

const ManifestFunction kCausalConvProblem("causalConvProblem",
                                          [](const jinja::Arguments& a) { return Lowering(a).value(); });

}  // namespace
}  // namespace kernelry::causal_conv
