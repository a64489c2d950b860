// A program with no Python: loads the library and a TorchScript module, and runs it many times.
#include <c10/core/CachingDeviceAllocator.h>
#include <dlfcn.h>
#include <torch/csrc/jit/serialization/import.h>
#include <unistd.h>

#include <fstream>
#include <iostream>

long resident_kib() {
  long size, resident;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * getpagesize() / 1024;
}

int main(int, char** arguments) {
  TORCH_CHECK(dlopen(arguments[1], RTLD_NOW), dlerror());
  at::Device device("ocl:0");
  torch::jit::Module module = torch::jit::load(arguments[2]);
  at::Tensor x = at::randn({7, 4, 16}), want = module.forward({x}).toTensor();
  module.to(device);
  x = x.to(device);
  for (int run = 1; run <= 10'000; ++run) {
    at::Tensor got = module.forward({x}).toTensor();
    if (run % 100 == 0) TORCH_CHECK(got.cpu().allclose(want, 1e-5, 1e-5), "wrong at run ", run);
    if (run != 2000 && run != 10'000) continue;
    auto stats = c10::getDeviceAllocator(device.type())->getDeviceStats(0);
    std::cout << stats.reserved_bytes[0].current << " " << resident_kib() << "\n";
  }
}
