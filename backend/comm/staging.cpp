#include "comm/staging.h"

#include <ATen/ceil_div.h>
#include <ATen/ops/empty.h>

#include <array>

#include "device/streams.h"

namespace ocl::comm {
namespace {

constexpr int64_t kSmallestChunk = 2 << 20, kLargestChunk = 32 << 20;  // of all parts together
constexpr int64_t kSmallestPart = 256 << 10;
constexpr int kInFlight = 3;

// A call to Gloo can cost milliseconds, so there are no more chunks than it takes to overlap.
int64_t part_bytes(int64_t longest, int64_t width) {
  int64_t wanted =
      std::clamp(longest / kInFlight + 1, kSmallestChunk / width, kLargestChunk / width);
  return at::round_up(wanted, kSmallestPart);
}

bool is_plain(const at::Tensor& tensor) {
  return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

at::Tensor flat(const at::Tensor& tensor) {
  return tensor.resolve_conj().resolve_neg().contiguous().as_strided({tensor.numel()}, {1});
}

at::Tensor carried(const at::Tensor& tensor, at::ScalarType carrier) {
  if (!tensor.defined()) return tensor;
  if (carrier == at::kByte) return as_bytes(tensor);
  return flat(tensor).to(carrier);
}

Packed pack(const Tensors& tensors, int64_t start, int64_t length, at::ScalarType carrier,
            at::Device device) {
  Packed packed;
  for (const at::Tensor& tensor : tensors) {
    packed.sizes.push_back(std::clamp<int64_t>(tensor.numel() - start, 0, length));
  }
  int64_t total = std::accumulate(packed.sizes.begin(), packed.sizes.end(), int64_t{0});
  packed.whole = host_bytes(total * c10::elementSize(carrier), device).view(carrier);
  if (!tensors.empty()) packed.parts = packed.whole.split_with_sizes(packed.sizes);
  return packed;
}

struct Chunk {
  int64_t start = 0;
  Packed in, out;
  std::optional<c10::Event> downloaded;
  c10::intrusive_ptr<c10d::Work> exchanged;
};

}  // namespace

at::Tensor host_bytes(int64_t count, at::Device for_device) {
  // PyTorch's allocator of pinned memory reuses its blocks, once their copies are done.
  return at::empty({count}, at::TensorOptions(at::kByte).pinned_memory(!for_device.is_cpu()));
}

at::Tensor as_bytes(const at::Tensor& tensor) { return flat(tensor).view(at::kByte); }

void fill_from_bytes(const at::Tensor& tensor, const at::Tensor& bytes) {
  tensor.copy_(bytes.view(tensor.scalar_type()).view(tensor.sizes()), /*non_blocking=*/true);
}

void stage(const Transfer& transfer) {
  Tensors inputs, outputs;
  std::vector<bool> is_direct;
  at::Device device = at::kCPU;
  int64_t longest = 0, size = c10::elementSize(transfer.carrier);
  for (const at::Tensor& input : transfer.inputs)
    inputs.push_back(carried(input, transfer.carrier));
  for (const at::Tensor& output : transfer.outputs) {
    is_direct.push_back(!output.defined() ||
                        (is_plain(output) && (transfer.carrier == at::kByte ||
                                              output.scalar_type() == transfer.carrier)));
    int64_t count = !output.defined()               ? 0
                    : transfer.carrier == at::kByte ? output.nbytes()
                                                    : output.numel();
    outputs.push_back(is_direct.back()
                          ? carried(output, transfer.carrier)
                          : at::empty({count}, output.options().dtype(transfer.carrier)));
  }
  for (const Tensors* side : {&inputs, &outputs}) {
    for (const at::Tensor& tensor : *side) {
      if (tensor.defined()) device = tensor.device(), longest = std::max(longest, tensor.numel());
    }
  }
  if (transfer.longest >= 0) longest = transfer.longest / size;
  int64_t length = part_bytes(longest * size, transfer.width) / size;
  int64_t count = (longest + length - 1) / length;

  std::array<Chunk, kInFlight> ring;
  auto download = [&](int64_t number) {
    if (number >= count) return;
    Chunk& chunk = ring[number % kInFlight] = {.start = number * length};
    auto packed = [&](const Tensors& side) {
      return pack(side, chunk.start, length, transfer.carrier, device);
    };
    chunk.in = packed(transfer.in_place && inputs.empty() ? outputs : inputs);
    chunk.out = transfer.in_place ? chunk.in : packed(outputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      at::Tensor slice = inputs[i].slice(0, chunk.start, chunk.start + length);
      chunk.in.parts[i].copy_(slice, /*non_blocking=*/true);
    }
    if (!device.is_cpu())
      chunk.downloaded.emplace(kDeviceType).record(current_stream(current_device()));
  };
  auto upload = [&](int64_t number) {
    Chunk& chunk = ring[number % kInFlight];
    chunk.exchanged->wait();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i].defined()) continue;
      at::Tensor slice = outputs[i].slice(0, chunk.start, chunk.start + length);
      slice.copy_(chunk.out.parts[i], /*non_blocking=*/true);
    }
  };
  for (int64_t number = 0; number < kInFlight - 1; ++number) download(number);
  for (int64_t number = 0; number < count; ++number) {
    Chunk& chunk = ring[number % kInFlight];
    if (chunk.downloaded) chunk.downloaded->synchronize();
    chunk.exchanged = transfer.exchange(chunk.in, chunk.out);
    if (number > 0) upload(number - 1);
    download(number + kInFlight - 1);
  }
  if (count > 0) upload(count - 1);

  for (size_t i = 0; i < outputs.size(); ++i) {
    const at::Tensor& output = transfer.outputs[i];
    if (is_direct[i]) continue;
    bool is_bytes = transfer.carrier == at::kByte;
    output.copy_(
        (is_bytes ? outputs[i].view(output.scalar_type()) : outputs[i]).view(output.sizes()));
  }
}

}  // namespace ocl::comm
