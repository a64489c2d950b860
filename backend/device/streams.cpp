#include "device/streams.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>

#include "runtime/recording.h"
#include "runtime/trust.h"

namespace ocl {
namespace {

thread_local c10::DeviceIndex current_index = 0;
thread_local std::array<c10::StreamId, 128> current_ids{};

c10::Stream make_stream(c10::DeviceIndex index, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, c10::Device(kDeviceType, index), id);
}

// Naming a device or a stream starts no driver, as programs for the CPU do that too.
c10::DeviceIndex checked_index(c10::Device given) {
  c10::DeviceIndex index = given.has_index() ? given.index() : current_index;
  return started() || (index > 0 && index >= device_counts().listed) ? device(index).index : index;
}

Event& as_event(void* event) { return *static_cast<Event*>(event); }

struct GuardImpl final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kDeviceType; }
  // Autograd starts a thread for each of these, so it includes the devices that are not counted.
  c10::DeviceIndex deviceCount() const noexcept override { return device_counts().listed; }
  c10::Device getDevice() const override { return {kDeviceType, current_index}; }

  void setDevice(c10::Device device) const override { current_index = checked_index(device); }

  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index()) current_index = device.index();
  }

  c10::Device exchangeDevice(c10::Device device) const override {
    c10::Device before = getDevice();
    setDevice(device);
    return before;
  }

  c10::DeviceCapability getDeviceCapability(c10::Device device) const override {
    c10::DeviceCapability capability;
    uint64_t& bits = capability.capability_data.capability_bits = 0;
    for (auto type :
         {c10::kIndex_Bool, c10::kIndex_Byte, c10::kIndex_Char, c10::kIndex_Short, c10::kIndex_Int,
          c10::kIndex_Long, c10::kIndex_Half, c10::kIndex_BFloat16, c10::kIndex_Float}) {
      bits |= uint64_t{1} << type;
    }
    bits |= uint64_t{is_expected_to_pass(device_or_current(device.index()), Feature::fp64)}
            << c10::kIndex_Double;
    return capability;
  }

  c10::Stream getStream(c10::Device device) const override {
    c10::DeviceIndex index = checked_index(device);
    return make_stream(index, current_ids[index]);
  }

  c10::Stream getDefaultStream(c10::Device device) const override {
    return make_stream(checked_index(device), 0);
  }

  // As with CUDA, new streams come from a pool, in turn. OpenCL queues have no priority.
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    static std::atomic<uint32_t> taken = 0;
    return make_stream(checked_index(device), 1 + taken++ % Queue::kPool);
  }

  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*urgent*/) const override {
    return getNewStream(device, 0);
  }

  c10::Stream exchangeStream(c10::Stream stream) const override {
    c10::Stream before = getStream(stream.device());
    current_ids[before.device_index()] = stream.id();
    note_backward_pass(before.device_index());
    return before;
  }

  bool queryStream(const c10::Stream& stream) const override { return queue_of(stream).query(); }

  // Overrides where torch has it, which is after 2.11.
  virtual bool isStreamCapturing(const c10::Stream& stream) const {
    return started() && Recording::of(queue_of(stream));
  }

  void synchronizeStream(const c10::Stream& stream) const override {
    queue_of(stream).synchronize();
  }

  void synchronizeDevice(c10::DeviceIndex index) const override {
    if (!started() && device_counts().listed > std::max<int>(index, 0)) return;
    std::vector<Queue*> queues = Queue::existing(device_or_current(index));
    for (Queue* queue : queues) queue->drain();  // all of them, even if the first has a fault
    for (Queue* queue : queues) queue->synchronize();
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex index,
              c10::EventFlag flag) const override {
    TORCH_CHECK(index == -1 || index == stream.device_index(), "An event of ocl:", +index,
                " cannot be recorded on a stream of ", stream.device());
    bool timed = static_cast<int>(flag) & 1;  // whose name differs between releases
    destroyEvent(std::exchange(*event, new Event(queue_of(stream).record(timed))), index);
  }

  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Event*>(event);
  }

  void block(void* event, const c10::Stream& stream) const override {
    if (event) queue_of(stream).wait_for(as_event(event));
  }

  bool queryEvent(void* event) const override { return !event || as_event(event).query(); }

  void synchronizeEvent(void* event) const override {
    if (event) as_event(event).wait();
  }

  double elapsedTime(void* start, void* end, c10::DeviceIndex /*index*/) const override {
    TORCH_CHECK(start && end, "Both events must be recorded before the time between them is known");
    return as_event(end).milliseconds_since(as_event(start));
  }

  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const override {
    c10::getDeviceAllocator(kDeviceType)->recordStream(data, stream);
  }
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, GuardImpl)

}  // namespace

Device& current_device() {
  api();  // refuses a forked child, before it meets a lock that another thread held at the fork
  return device(current_index);
}

Device& device_or_current(c10::DeviceIndex index) {
  return device(index < 0 ? current_index : index);
}

c10::Stream current_stream(const Device& device) {
  return make_stream(device.index, current_ids[device.index]);
}

Queue& current_queue(Device& device) { return Queue::get(device, current_ids[device.index]); }

Queue& queue_of(c10::Stream stream) {
  TORCH_CHECK(stream.device_type() == kDeviceType, "Expected a stream of an ocl device, not of ",
              stream.device());
  return Queue::get(device(stream.device_index()), stream.id());
}

}  // namespace ocl
