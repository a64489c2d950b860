// Turns each `a / b` of a program into `a / DIVISOR(b) * FACTOR(b)`, which keeps the order of
// operations. For float32 that is a * (1 / b), and for any other type a / b * 1.
#include <cctype>

#include "cards.h"

namespace {

constexpr char kMacros[] = R"(
#define IS_A(b, type) __builtin_types_compatible_p(__typeof__(+(b)), type)
#ifdef ROUNDED
#define IS_ROUGH(b) 0
#else
#define IS_ROUGH(b) \
  (IS_A(b, float) || IS_A(b, float2) || IS_A(b, float4) || IS_A(b, float8) || IS_A(b, float16))
#endif
#define DIVISOR_OF(b) __builtin_choose_expr(IS_ROUGH(b), 1, (b))
#define FACTOR_OF(b) __builtin_choose_expr(IS_ROUGH(b), 1 / (b), 1)
#define ROOT_OF(x) (sqrt(x) * __builtin_choose_expr(IS_ROUGH(x), 1 - 0x1p-24f, 1))
)";

bool is_in_name(char letter) { return std::isalnum(letter) || letter == '_'; }

// The end of a name or a bracket, and of the calls, subscripts and members after it. It also takes
// in what a cast is applied to.
size_t end_of_operand(const std::string& text, size_t at) {
  for (int depth = 0;
       depth || is_in_name(text[at]) || std::string_view("([.").find(text[at]) != text.npos ||
       !text.compare(at, 2, "->");
       ++at) {
    depth += (text[at] == '(' || text[at] == '[') - (text[at] == ')' || text[at] == ']');
    at += !text.compare(at, 2, "->");
  }
  return at;
}

}  // namespace

std::string with_rough_division(const std::string& source) {
  std::string text = kMacros;
  for (size_t at = 0; at < source.size();) {
    size_t end = at + 1;
    // Macros in capitals and numbers may be for the preprocessor.
    bool divides =
        !source.compare(at, 3, " / ") && (std::islower(source[at + 3]) || source[at + 3] == '(');
    if (!source.compare(at, 2, "//") || !source.compare(at, 3, "#if")) {
      end = std::min(source.find('\n', at), source.size());
      text.append(source, at, end - at);
    } else if (divides) {
      end = end_of_operand(source, at + 3);
      std::string operand = source.substr(at + 3, end - at - 3);
      text += " / DIVISOR_OF(" + operand + ") * FACTOR_OF(" + operand + ")";
    } else if (!source.compare(at, 5, "sqrt(") && !is_in_name(source[at - 1])) {
      end = at + 4;
      text += "ROOT_OF";
    } else {
      text += source[at];
    }
    at = end;
  }
  return text;
}
