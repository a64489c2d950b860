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
      pass_more_(std::move(pass_more)),
      words_(1 + capacity_ * entry_words_) {
  variant.set("LISTS", layout.lists).set("ENTRY_WORDS", entry_words_).set("CAPACITY", capacity_);
  kernel_ = &variant.set("CHUNK", layout.chunk).kernel(file, name);
}

bool TensorTable::reaches(const at::Tensor& tensor, int64_t unit, int64_t span) {
  return tensor.const_data_ptr() &&
         locate(tensor.const_data_ptr()).offset / unit + span <= UINT32_MAX;
}

void TensorTable::add(int64_t length, at::TensorList tensors, c10::ArrayRef<uint32_t> extra) {
  if (words_[0] == capacity_ || buffers_.size() + tensors.size() > kBuffers) finish();
  uint32_t* word = &words_[1 + words_[0]++ * entry_words_];
  chunks_ += ceil_div(length, layout_.chunk);
  *word++ = length;
  auto* slots = reinterpret_cast<uint8_t*>(word + tensors.size());
  for (const at::Tensor& tensor : tensors) {
    auto [buffer, offset] = locate(tensor.data_ptr(), variant_.device);
    *word++ = offset / tensor.itemsize();
    size_t slot = *slots++ = std::ranges::find(buffers_, buffer) - buffers_.begin();
    if (slot == buffers_.size()) buffers_.push_back(buffer);
  }
  std::ranges::copy(extra, word + slot_words_);
}

void TensorTable::finish() {
  Launch call(*kernel_);
  call.bytes(words_.data(), words_.size() * sizeof(uint32_t));
  for (size_t slot = 0; slot < kBuffers; ++slot) {
    cl_mem memory = slot < buffers_.size() ? buffers_[slot]->memory.get() : nullptr;
    call.bytes(&memory, sizeof memory);
  }
  if (pass_more_) pass_more_(call);
  call.submit(current_queue(variant_.device), chunks_, variant_.group());
  words_[0] = chunks_ = 0;
  buffers_.clear();
}

}  // namespace ocl
