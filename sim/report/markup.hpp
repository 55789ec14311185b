#pragma once

#include <string>
#include <string_view>
#include <verbsim/core/detail/printable.hpp>

// Any bytes as text in HTML or XML, which has no way to hold control characters.
namespace verbsim::detail {

inline std::string with_entities(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    switch (c) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      default: escaped += c;
    }
  }
  return escaped;
}

inline std::string markup_text(std::string_view text) { return with_entities(printable(text)); }
inline std::string markup_lines(std::string_view text) {
  return with_entities(printable_lines(text));
}

}  // namespace verbsim::detail
