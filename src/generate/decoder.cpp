#include "generate/decoder.h"

#include <numeric>

#include "core/copy.h"
#include "core/storage.h"
#include "core/strided.h"
#include "graph/cache_in_place.h"
#include "graph/lookup_tables.h"

namespace kernelry::generate {
namespace {

// Tokens of a prompt in one run, which bounds its scratch memory.
constexpr int64_t kChunk = 512;

// Each new token maps more pages of the embeddings' file. After this many they are let go.
constexpr int64_t kTokensMapped = 16;

Layout cache_layout(const CachePart& part, int64_t length) {
  return {part.dtype, {1, part.heads, length, part.head_size}};
}

Tensor tensor_of_numbers(const std::vector<int64_t>& numbers, const Layout& layout) {
  return dense_copy(View(numbers.data(), layout.shape), layout.dtype);
}

Argument list_named(std::string_view name, const std::vector<int64_t>& numbers) {
  return {name, tensor_of_numbers(numbers, {DType::int64, {std::ssize(numbers)}})};
}

}  // namespace

Decoder::Decoder(std::shared_ptr<graph::Model> model, int64_t capacity)
    : model_(std::move(model)),
      interface_(model_->program()),
      tables_(graph::lookup_tables(model_->program().graph())),
      capacity_(capacity) {
  if (capacity < 1 || capacity > INT32_MAX) fail("the cache's capacity is {}, but must be 1 to 2³¹ - 1", capacity);
  Backend& backend = model_->program().device().backend();
  for (const CachePart& part : interface_.cache) {
    // Zeros, since a kernel may multiply what is not in use by a weight of 0.
    const Layout layout = cache_layout(part, in_place() ? capacity : 0);
    if (in_place() && !cache_.empty() && cache_[0].dtype() == layout.dtype && cache_[0].shape() == layout.shape) {
      cache_.push_back(backend.allocate(layout));
      backend.copy(cache_[0], cache_.back());  // much faster than an upload
      continue;
    }
    const Tensor zeros = host_tensor(layout);
    std::fill_n(static_cast<char*>(writable(zeros).data), bytes_of(layout.dtype, layout.shape.count()), 0);
    cache_.push_back(backend.upload(zeros.view()));
  }
}

void Decoder::push(std::vector<int64_t> tokens) {
  if (tokens.empty()) fail("there must be at least one token");
  if (length_ + std::ssize(tokens) > capacity_)
    fail("the cache holds {} tokens, too few for {} and {} more", capacity_, length_, tokens.size());
  pending_ = std::move(tokens);
  run_.reset();
}

bool Decoder::advance() {
  if (run_ && arriving_) end_run(*run_);
  if (pending_.empty()) return false;
  if (!run_) start_run();
  arriving_ = !run_->advance(nullptr);  // NOLINT(bugprone-unchecked-optional-access): start_run() has set it
  return true;
}

// A cache in place has one shape at every step, and so has the mask: one plan serves all steps. A prompt has a plan of
// its own anyway, so it is spared the padding where the model would spell out a mask for each of its tokens.
int64_t Decoder::mask_length() const {
  const bool padded =
      interface_.growth == Growth::by_operators || (interface_.growth == Growth::by_rewriting && taken_ == 1);
  return padded ? capacity_ : length_ + taken_;
}

Tensor Decoder::integers_for(const TensorInfo& input) const {
  std::vector<int64_t> numbers(pending_.begin(), pending_.begin() + taken_);
  if (input.name == "position_ids") std::iota(numbers.begin(), numbers.end(), length_);
  if (input.name == "attention_mask") {
    numbers.assign(length_ + taken_, 1);
    numbers.resize(mask_length());
    if (interface_.growth == Growth::by_rewriting) std::ranges::reverse(numbers);
  }
  return tensor_of_numbers(numbers, {input.dtype, {1, std::ssize(numbers)}});
}

std::vector<Argument> Decoder::feeds() const {
  std::vector<Argument> all;
  for (const TensorInfo& input : interface_.integers) all.push_back({input.name, integers_for(input)});
  if (interface_.growth != Growth::by_rewriting) {
    for (size_t i = 0; i < cache_.size(); ++i) all.push_back({interface_.cache[i].past, cache_[i]});
    return all;
  }
  const int64_t total = mask_length();
  for (size_t i = 0; i < cache_.size(); ++i) {
    const CachePart& part = interface_.cache[i];
    all.push_back({part.past, Tensor(cache_[i].storage(), cache_layout(part, total - taken_))});
    all.push_back({part.whole, cache_[i]});
  }
  const int64_t used = length_ + taken_;
  std::vector<int64_t> columns(total);
  std::iota(columns.begin(), columns.begin() + used, total - used);
  all.push_back(list_named(graph::kFirstNewRow, {length_}));
  all.push_back(list_named(graph::kRowsInUse, {used}));
  all.push_back(list_named(graph::kMaskColumns, columns));
  return all;
}

// Only the last token needs logits. Unless the model knows that, it has a run of its own, and the others leave out the
// model's head.
void Decoder::start_run() {
  const int64_t set_aside = pending_.size() == 1 || interface_.pruned_head ? 0 : 1;
  taken_ = std::min<int64_t>(std::ssize(pending_) - set_aside, kChunk);
  const bool last = taken_ == std::ssize(pending_);
  std::vector<Destination> bound;
  next_cache_ = cache_;
  Backend& backend = model_->program().device().backend();
  for (size_t i = 0; i < cache_.size(); ++i) {
    const CachePart& part = interface_.cache[i];
    if (!in_place()) next_cache_[i] = backend.allocate(cache_layout(part, length_ + taken_));
    bound.push_back({part.present, next_cache_[i]});
  }
  const std::string& wanted = last ? interface_.logits : interface_.cache[0].present;
  run_.emplace(model_->start(*interface_.form, {wanted}, feeds(), bound));
  arriving_ = false;
}

void Decoder::end_run(graph::Run& run) {
  run.end();
  if (taken_ == std::ssize(pending_)) {
    const Tensor& all = run.results()[0];
    logits_ = {all.storage(), Layout(all.dtype(), {all.shape().count()}), all.offset()};
  }
  cache_ = std::exchange(next_cache_, {});
  if (length_ % kTokensMapped + taken_ >= kTokensMapped) {
    for (const Tensor& table : tables_) host_storage(table)->rest();
  }
  length_ += taken_;
  pending_.erase(pending_.begin(), pending_.begin() + taken_);
  run_.reset();
}

}  // namespace kernelry::generate
