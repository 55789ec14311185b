#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>
#include <vector>
#include <verbsim/core/detail/printable.hpp>

namespace verbsim::exec {

inline std::string shell_word(std::string_view word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view{"+,-./:=@_"}.find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string{word};
  // Only $'...' can spell out a control character, which must not reach a terminal.
  const bool spelled = detail::printable(word) != word;
  std::string quoted = spelled ? "$'" : "'";
  for (const char c : word) {
    if (spelled && (c < ' ' || c > '~' || c == '\'' || c == '\\')) {
      quoted += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    } else {
      quoted += c == '\'' ? std::string_view{R"('\'')"} : std::string_view{&c, 1};
    }
  }
  return quoted + '\'';
}

/// One printable line that a shell reads back as these words.
inline std::string shell_line(std::vector<std::string> words) {
  for (std::string& word : words) word = shell_word(word);
  return fmt::to_string(fmt::join(words, " "));
}

}  // namespace verbsim::exec
