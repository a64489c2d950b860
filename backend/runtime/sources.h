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

// A file with its #include lines replaced, each file once: drivers search no path of ours.
std::string expanded_source(std::string_view name);

}  // namespace ocl
