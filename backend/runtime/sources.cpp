#include "runtime/sources.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <regex>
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

// Statements that move each of a signature's tensors to its first element.
std::string offsets_added(const std::string& signature) {
  static const std::regex tensor(R"(\b(?:IN|OUT)\(\w+,\s+(\w+)\))");
  std::string statements;
  for (std::sregex_iterator at(signature.begin(), signature.end(), tensor), end; at != end; ++at)
    statements += at->format(" $1 += $1_offset;");
  return statements;
}

}  // namespace

std::string expanded_source(std::string_view names) {
  std::set<std::string_view> seen;
  std::ostringstream out;
  std::istringstream words{std::string(names)};
  for (std::string name; words >> name;) expand(name, seen, out);
  return out.str();
}

std::string with_one_kernel(const std::string& source, std::string_view name) {
  std::istringstream lines(source);
  std::string kept;
  for (std::string line, more; std::getline(lines, line); kept += '\n') {
    size_t bracket = line.find('(');
    if (bracket == line.npos ||
        !(line.starts_with("ENTRY ") || line.starts_with("MATRIX_ENTRY "))) {
      kept += line;
    } else if (line.substr(0, bracket).ends_with(c10::str(" ", name))) {
      while (!line.ends_with('{') && std::getline(lines, more)) line += '\n' + more;
      kept += line + offsets_added(line);
    } else {
      while (line != "}" && std::getline(lines, line)) kept += '\n';
    }
  }
  return kept;
}

}  // namespace ocl
