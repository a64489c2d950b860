#include "runtime/sources.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <set>
#include <sstream>

namespace ocl {
namespace {

void expand(std::string_view name, std::set<std::string_view>& seen, std::ostream& out) {
  auto files = source_files();
  auto file = std::ranges::find(files, name, &SourceFile::name);
  TORCH_INTERNAL_ASSERT(file != files.end(), "kernels/", name, " does not exist");
  if (!seen.insert(file->name).second) return;
  constexpr std::string_view kInclude = "#include \"";
  std::istringstream lines{std::string(file->text)};
  int number = 1;
  out << "#line 1 \"" << name << "\"\n";
  for (std::string line; std::getline(lines, line); ++number) {
    if (!line.starts_with(kInclude)) {
      out << line << '\n';
      continue;
    }
    expand(line.substr(kInclude.size(), line.rfind('"') - kInclude.size()), seen, out);
    out << "#line " << number + 1 << " \"" << name << "\"\n";
  }
}

}  // namespace

std::string expanded_source(std::string_view names) {
  std::set<std::string_view> seen;
  std::ostringstream out;
  std::istringstream words{std::string(names)};
  for (std::string name; words >> name;) expand(name, seen, out);
  return out.str();
}

}  // namespace ocl
