#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <verbsim/core/detail/take_until.hpp>
#include <verbsim/core/units.hpp>
#include <verbsim/scenario/detail/table_reader.hpp>

namespace verbsim::detail {

// What scenario and profile files have in common.

inline constexpr std::uint64_t most_file_bytes = 64 * KiB;
/// toml++ recurses for each part of a dotted key, with no limit of its own.
inline constexpr std::ptrdiff_t most_dots = 4096;

/// Its message reads "FILE:LINE: cause".
class BadFile : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws BadFile.
inline std::string read_file(const std::string& file, std::uint64_t most_bytes) {
  std::ifstream stream{file, std::ios::binary};
  std::string text(most_bytes + 1, '\0');
  stream.read(text.data(), std::ssize(text));
  if (!stream && !stream.eof())
    throw BadFile{fmt::format("{}: {}", file, std::generic_category().message(errno))};
  text.resize(static_cast<std::size_t>(stream.gcount()));
  if (text.size() > most_bytes)
    throw BadFile{fmt::format("{}: the file may be at most {}", file, size_text(most_bytes))};
  return text;
}

/// First of all, since a later format's keys would only draw misleading suggestions.
inline void check_format(const toml::table& document) {
  for (const auto& [key, value] : document) {
    if (folded(key.str()) != "format") continue;
    if (value.value<std::int64_t>() == 1 || value.value<std::string>() == "1") return;
    throw BadLine{value.source(), "this release reads only format = 1"};
  }
  throw BadLine{{}, "the file must start with 'format = 1'"};
}

/// For the commonest slip, of which toml++ says only that it expected a digit.
inline std::string_view hint_for(std::string_view text, std::uint32_t line_number) {
  while (--line_number != 0) take_until(text, '\n');
  std::string_view line = take_until(text, '\n');
  take_until(line, '=');
  const std::string value = folded(take_until(line, '#'));
  const bool bare_word = value.find_first_of("\"'") == std::string::npos &&
                         value.find_first_not_of("0123456789.,[]") != std::string::npos &&
                         value != "true" && value != "false";
  return bare_word ? R"(. Names, and numbers with a unit, need quotes: "64KiB")" : "";
}

/// `read` may throw BadLine. Throws BadFile.
inline void read_toml(std::string_view text, const std::string& file,
                      const std::function<void(const toml::table&)>& read) {
  if (std::ranges::count(text, '.') > most_dots)
    throw BadFile{fmt::format("{}: the file may hold at most {} dots", file, most_dots)};
  try {
    const toml::table document = toml::parse(text);
    check_format(document);
    read(document);
  } catch (const toml::parse_error& error) {
    const std::uint32_t line = std::max(error.source().begin.line, 1U);
    throw BadFile{
        fmt::format("{}:{}: {}{}", file, line, error.description(), hint_for(text, line))};
  } catch (const BadLine& error) {
    throw BadFile{fmt::format("{}:{}: {}", file, error.line(), error.what())};
  }
}

}  // namespace verbsim::detail
