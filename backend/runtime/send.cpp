// Copies between devices.
#include <c10/util/ScopeExit.h>

#include "runtime/recording.h"

namespace ocl {

// Devices have contexts of their own, so the bytes pass through the host, in two halves that take
// turns. Only a CPU's source is mapped instead: Intel's GPU driver would copy its whole buffer.
void send(Queue& sender, const void* source, Queue& receiver, void* target, size_t size) {
  constexpr size_t kHalf = 4 << 20;
  for (Queue* queue : {&sender, &receiver}) refuse_if_capturing(*queue, "copies between devices");
  sender.synchronize();
  static std::mutex one_at_a_time;
  std::lock_guard turn(one_at_a_time);
  if (sender.device.properties.type == "cpu") {
    return sender.with_mapping(source, size, [&](const void* mapped) {
      receiver.write(target, mapped, size);
      receiver.mark().wait_quietly();
    });
  }
  static char* const stage = static_cast<char*>(allocate_pinned(&sender.device, 2 * kHalf));
  // After an error, a driver may still be using the stage.
  auto on_error = c10::make_scope_exit([&] { sender.drain(), receiver.drain(); });
  std::optional<Event> written[2];
  for (size_t done = 0, half = 0; done < size; done += kHalf, half ^= 1) {
    size_t part = std::min(size - done, kHalf);
    if (written[half]) written[half]->wait_quietly();
    sender.read(stage + half * kHalf, static_cast<const char*>(source) + done, part);
    sender.mark().wait_quietly();
    receiver.write(static_cast<char*>(target) + done, stage + half * kHalf, part);
    written[half] = receiver.mark();
  }
  for (const std::optional<Event>& event : written) {
    if (event) event->wait_quietly();
  }
  on_error.release();
}

}  // namespace ocl
