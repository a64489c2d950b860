// Lets the CUDA shim read "cuda" as "ocl" wherever PyTorch parses a device's name.
//
// Every such name reaches one constructor in libc10. PyTorch's other libraries call it through
// their tables of imported functions, and this rewrites those entries. No Python object changes, so
// PyTorch's lookups by identity still match, and a call that names no device costs nothing.
#include <c10/core/Device.h>
#include <link.h>
#include <pybind11/pybind11.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <span>

namespace py = pybind11;

namespace {

// c10::Device::Device(const std::string&)
constexpr std::string_view kConstructor =
    "_ZN3c106DeviceC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";

std::atomic<bool> renaming = false;

void construct_device(c10::Device* device, const std::string& name) {
  bool is_cuda = renaming && (name == "cuda" || name.starts_with("cuda:"));
  new (device) c10::Device(is_cuda ? "ocl" + name.substr(4) : name);
}

// Returns how many entries of one library it rewrote.
int redirect(const dl_phdr_info& library) {
  std::span segments(library.dlpi_phdr, library.dlpi_phnum);
  auto segment = [&](uint32_t type) {
    auto found = std::ranges::find(segments, type, &ElfW(Phdr)::p_type);
    return found == segments.end() ? ElfW(Phdr){} : *found;
  };
  if (!segment(PT_DYNAMIC).p_vaddr) return 0;
  auto value = [&](int64_t tag) -> uintptr_t {
    auto* entry =
        reinterpret_cast<const ElfW(Dyn)*>(library.dlpi_addr + segment(PT_DYNAMIC).p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_un.d_val;
  };
  // Some loaders have already added the library's base to these.
  auto address = [&](int64_t tag) {
    return value(tag) + (value(tag) < library.dlpi_addr ? library.dlpi_addr : 0);
  };
  auto* symbols = reinterpret_cast<const ElfW(Sym)*>(address(DT_SYMTAB));
  auto* names = reinterpret_cast<const char*>(address(DT_STRTAB));
  uintptr_t page = getpagesize(), locked = library.dlpi_addr + segment(PT_GNU_RELRO).p_vaddr;
  uintptr_t locked_end = (locked + segment(PT_GNU_RELRO).p_memsz) / page * page;
  int count = 0;
  for (auto [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    for (const auto& entry : std::span(reinterpret_cast<const ElfW(Rela)*>(address(table)),
                                       value(size) / sizeof(ElfW(Rela)))) {
      size_t symbol = ELF64_R_SYM(entry.r_info);
      if (!symbol || names + symbols[symbol].st_name != kConstructor) continue;
      uintptr_t slot = library.dlpi_addr + entry.r_offset;
      void* start = reinterpret_cast<void*>(slot / page * page);
      bool is_locked = slot >= locked && slot < locked_end;
      if (is_locked && mprotect(start, page, PROT_READ | PROT_WRITE)) continue;
      *reinterpret_cast<decltype(&construct_device)*>(slot) = &construct_device;
      if (is_locked) mprotect(start, page, PROT_READ);
      ++count;
    }
  }
  return count;
}

int redirect_torch() {
  int count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* total) {
        std::string_view path = library->dlpi_name;
        if (path.ends_with("/libtorch_python.so") || path.ends_with("/libtorch_cpu.so")) {
          *static_cast<int*>(total) += redirect(*library);
        }
        return 0;
      },
      &count);
  return count;
}

}  // namespace

void bind_device_names(py::module_& module) {
  module.def("read_cuda_as_ocl", [](bool wanted) {
    static const int redirected = redirect_torch();
    renaming = wanted && redirected;
  });
  // Python's own setattr refuses a type that is defined in C.
  module.def("set_type_attribute", [](py::type type, const char* name, py::object value) {
    auto* raw = reinterpret_cast<PyTypeObject*>(type.ptr());
    if (PyDict_SetItemString(raw->tp_dict, name, value.ptr())) throw py::error_already_set();
    PyType_Modified(raw);
  });
}
