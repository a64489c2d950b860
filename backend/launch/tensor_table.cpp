#include "launch/tensor_table.h"

#include <algorithm>

namespace ocl {
namespace {

// These fill the 1,024 bytes of arguments that every device takes.
constexpr size_t kBuffers = 20, kTableWords = 208, kMostEntries = 64;

}  // namespace

TensorTable::TensorTable(Variant& variant, const char* file, const char* name, Layout layout,
                         std::function<void(Launch&)> pass_more)
    : variant_(variant),
      layout_(layout),
      slot_words_(ceil_div(layout.lists, 4)),
      entry_words_(1 + layout.lists + slot_words_ + layout.extra_words),
      capacity_(std::min(kTableWords / entry_words_, kMostEntries)),
      pass_more_(std::move(pass_more)) {
  plan_.words.resize(1 + capacity_ * entry_words_);
  variant.set("LISTS", layout.lists).set("ENTRY_WORDS", entry_words_).set("CAPACITY", capacity_);
  kernel_ = &variant.set("CHUNK", layout.chunk).kernel(file, name);
}

bool TensorTable::reaches(const at::Tensor& tensor, int64_t unit, int64_t span) {
  return tensor.const_data_ptr() &&
         locate(tensor.const_data_ptr()).offset / unit + span <= UINT32_MAX;
}

void TensorTable::add(int64_t length, at::TensorList tensors, c10::ArrayRef<uint32_t> extra) {
  auto& [buffers, words] = plan_;
  if (words[0] == capacity_ || buffers.size() + tensors.size() > kBuffers) finish();
  uint32_t* word = &words[1 + words[0]++ * entry_words_];
  chunks_ += ceil_div(length, layout_.chunk);
  *word++ = length;
  auto* slots = reinterpret_cast<uint8_t*>(word + tensors.size());
  for (const at::Tensor& tensor : tensors) {
    auto [buffer, offset] = locate(tensor.data_ptr(), variant_.device);
    *word++ = offset / tensor.itemsize();
    size_t slot = *slots++ = std::ranges::find(buffers, buffer->memory.get()) - buffers.begin();
    if (slot == buffers.size()) buffers.push_back(buffer->memory.get());
  }
  std::ranges::copy(extra, word + slot_words_);
}

void TensorTable::finish() {
  Launch call(*kernel_);
  plan_.buffers.resize(kBuffers);
  plan_.pass_struct(call), plan_.pass_buffers(call);
  if (pass_more_) pass_more_(call);
  call.submit(current_queue(variant_.device), chunks_, variant_.group());
  plan_.words[0] = chunks_ = 0;
  plan_.buffers.clear();
}

}  // namespace ocl
