// The files under kernels/, which the build embeds in the library.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ocl {

struct SourceFile {
  std::string_view name, text;
};

std::span<const SourceFile> source_files();  // generated

// Files, separated by spaces, with their #include lines replaced and each file once: drivers search
// no path of ours.
std::string expanded_source(std::string_view names);

// Blanks every other ENTRY, which ends at a lone "}", as a driver would compile them all. This
// one's body first adds its tensors' offsets. Lines keep their numbers.
std::string with_one_kernel(const std::string& source, std::string_view name);

}  // namespace ocl
