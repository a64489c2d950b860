#include "runtime/build.h"

#include <c10/util/Exception.h>

#include "runtime/disk_cache.h"

namespace ocl {

std::string Source::key(const Device& device) const {
  const Properties& p = device.properties;
  return c10::str(p.platform, "\n", p.name, "\n", p.version, "\n", p.driver_version, "\n", options,
                  "\n", text);
}

Handle<cl_program> from_source(Device& device, const Source& source) {
  const char* text = source.text.c_str();
  Handle<cl_program> program(
      OCL_CREATE(device.label, clCreateProgramWithSource, device.context(), 1, &text, nullptr));
  cl_int status =
      api().clBuildProgram(program.get(), 1, &device.id, source.options.c_str(), nullptr, nullptr);
  if (status != CL_SUCCESS) device.check_room_to_compile();
  TORCH_CHECK(
      status != CL_BUILD_PROGRAM_FAILURE, "The driver of ", device.label,
      " could not compile the kernel ", source.name,
      source.is_ours ? ". Please report this with the output of `python -m torch_ocl info`" : "",
      ". Its log:\n",
      text_info(api().clGetProgramBuildInfo, program.get(), device.id, CL_PROGRAM_BUILD_LOG));
  check(status, "clBuildProgram", device.label);
  return program;
}

Handle<cl_program> from_binary(Device& device, const std::string& binary, const Source& source) {
  auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  size_t size = binary.size();
  Handle<cl_program> program(api().clCreateProgramWithBinary(device.context(), 1, &device.id, &size,
                                                             &bytes, nullptr, nullptr));
  if (program && api().clBuildProgram(program.get(), 1, &device.id, source.options.c_str(), nullptr,
                                      nullptr)) {
    return nullptr;
  }
  return program;
}

Handle<cl_kernel> kernel_of(const Device& device, cl_program program, const std::string& name) {
  return Handle<cl_kernel>(OCL_CREATE(device.label, clCreateKernel, program, name.c_str()));
}

std::string binary_of(cl_program program) {
  size_t size = 0;
  if (api().clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr)) {
    return {};
  }
  std::string binary(size, '\0');
  char* bytes = binary.data();
  if (api().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr))
    return {};
  return binary;
}

std::shared_ptr<void> turn_to_compile(const Device& device, const Source& source) {
  return device.properties.has_pocl_cache ? claim_entry(source.key(device)) : nullptr;
}

}  // namespace ocl
